"""Spells QONNX's `Quant` in standard operators, so that it folds, imports and runs like any other rounding."""

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

DOMAINS = ("onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general")
ROUNDINGS = {"ROUND": "Round", "HALF_EVEN": "Round", "FLOOR": "Floor", "CEIL": "Ceil"}
FIRST_OPSET_WITH_ROUND = 11


def expand_quant(model: ir.Model) -> None:
    """Expand each `Quant`. The forms that this leaves alone are refused later, by name."""
    for node in list(model.graph):
        if node.domain in DOMAINS and node.op_type in ("Quant", "IntQuant"):
            _expand(model, node)


def _expand(model: ir.Model, node: ir.Node) -> None:
    value, scale, zero, width = node.inputs
    bits = ir.convenience.get_const_tensor(width) if width else None
    rounding = ROUNDINGS.get(node.attributes.get_string("rounding_mode", "ROUND").upper())
    signed, narrow = node.attributes.get_int("signed", 1), node.attributes.get_int("narrow", 0)
    if bits is None or rounding is None or (signed and (bits.numpy() == 1).any()):  # One signed bit means ±1.
        return
    levels = 2.0 ** bits.numpy()
    low, high = (narrow - levels / 2, levels / 2 - 1) if signed else (0 * levels, levels - 1 - narrow)
    tape = ir.tape.Tape()

    def constant(array: ArrayLike) -> ir.Value:
        return tape.op("Constant", [], {"value": ir.tensor(np.asarray(array, np.float32))})

    value = tape.op("Add", [tape.op("Div", [value, scale]), zero])
    value = tape.op("Min", [tape.op("Max", [value, constant(low)]), constant(high)])
    if rounding == "Round" and model.opset_imports[""] < FIRST_OPSET_WITH_ROUND:
        value, rounding = tape.op("Add", [value, constant(0.5)]), "Floor"
    value = tape.op("Mul", [tape.op("Sub", [tape.op(rounding, [value]), zero]), scale])
    for part in tape.nodes:
        part.name = f"{node.name or node.outputs[0].name}/{part.op_type}"
    ir.convenience.replace_nodes_and_values(model.graph, node, [node], tape.nodes, node.outputs, [value])
