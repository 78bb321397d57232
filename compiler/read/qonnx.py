"""Spells QONNX's quantisers in standard operators, so that they fold, import and run like any other rounding."""

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike

DOMAINS = ("onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general")
QUANTISERS = ("Quant", "IntQuant", "BipolarQuant")
ROUNDINGS = {"ROUND": "Round", "HALF_EVEN": "Round", "FLOOR": "Floor", "CEIL": "Ceil"}


def has_quant(model: onnx.ModelProto) -> bool:
    return any(map(_is_quant, model.graph.node))


def _is_quant(node: ir.Node | onnx.NodeProto) -> bool:
    """QKeras's converter and early releases of Brevitas leave the domain out."""
    return node.op_type in QUANTISERS and node.domain in (*DOMAINS, "")


def expand_quant(model: ir.Model) -> None:
    """Expand each quantiser. The forms that this leaves alone are refused later, by name."""
    for node in filter(_is_quant, list(model.graph)):
        tape = ir.tape.Tape()
        if result := (_bipolar if node.op_type == "BipolarQuant" else _integer)(tape, node):
            for part in tape.nodes:
                part.name = f"{node.name or node.outputs[0].name}/{part.op_type}"
            ir.convenience.replace_nodes_and_values(model.graph, node, [node], tape.nodes, node.outputs, [result])


def _bipolar(tape: ir.tape.Tape, node: ir.Node) -> ir.Value:
    value, scale = (_as_float(tape, each) for each in node.inputs)
    return tape.op("Mul", [_sign(tape, value), scale])


def _integer(tape: ir.tape.Tape, node: ir.Node) -> ir.Value | None:
    width = node.inputs[3]
    bits = ir.convenience.get_const_tensor(width) if width else None
    rounding = ROUNDINGS.get(node.attributes.get_string("rounding_mode", "ROUND").upper())
    signed, narrow = node.attributes.get_int("signed", 1), node.attributes.get_int("narrow", 0)
    if bits is None or rounding is None:
        return None
    value, scale, zero = (_as_float(tape, each) for each in node.inputs[:3])
    value, levels = tape.op("Add", [tape.op("Div", [value, scale]), zero]), 2.0 ** bits.numpy()
    if signed and (levels == 2).all():  # One signed bit means ±1.
        value = _sign(tape, value)
    else:
        low, high = (narrow - levels / 2, levels / 2 - 1) if signed else (0 * levels, levels - 1 - narrow)
        value = tape.op(rounding, [_clip(tape, value, low, high)])
    return tape.op("Mul", [tape.op("Sub", [value, zero]), scale])


def _sign(tape: ir.tape.Tape, value: ir.Value) -> ir.Value:
    """Give 1 from zero up, and −1 below it."""
    below = _clip(tape, tape.op("Floor", [value]), -1, 0)
    return tape.op("Add", [tape.op("Mul", [below, _constant(tape, 2)]), _constant(tape, 1)])


def _clip(tape: ir.tape.Tape, value: ir.Value, low: ArrayLike, high: ArrayLike) -> ir.Value:
    return tape.op("Min", [tape.op("Max", [value, _constant(tape, low)]), _constant(tape, high)])


def _as_float(tape: ir.tape.Tape, value: ir.Value | None) -> ir.Value:
    """QONNX computes in floating point, but exporters also write integer zero points and weights."""
    return tape.op("Cast", [value], {"to": int(ir.DataType.FLOAT)})


def _constant(tape: ir.tape.Tape, values: ArrayLike) -> ir.Value:
    return tape.op("Constant", [], {"value": ir.tensor(np.asarray(values, np.float32))})
