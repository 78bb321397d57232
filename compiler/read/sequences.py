"""Lets a reader of 2-D operators take their 1-D forms, by treating a sequence as a map of one row."""

from dataclasses import replace
from functools import wraps

import numpy as np

from spikedet.compiler.read.call import Call, Reader
from spikedet.compiler.read.operand import Operand

ACROSS_ROWS = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0, "output_shape": 1}


def also_in_1d(reader: Reader) -> Reader:
    @wraps(reader)
    def read(call: Call) -> Operand | list[Operand]:
        if len(call.padded_operand().shape) != 3:
            return reader(call)
        sequence = call.operand()
        call.arguments[0] = Operand.of(sequence.as_map(call.name))
        if call.node.op_type == "Pad":
            _widen_pad(call)
        else:
            _widen_kernel(call)
        result = reader(call)
        assert isinstance(result, Operand)
        result = result.without_margin(call.name)
        return replace(result, shape=result.shape[:2] + result.shape[3:])

    return read


def _widen_kernel(call: Call) -> None:
    if len(call.arguments) > 1:
        call.arguments[1] = np.expand_dims(call.constant(1), 2)
    for name, across in ACROSS_ROWS.items():
        if along := call.attribute(name):
            call.overrides[name] = (across, along[-1])
    if pads := call.attribute("pads"):
        before, after = pads
        call.overrides["pads"] = (0, before, 0, after)


def _widen_pad(call: Call) -> None:
    axes = call.constant(3, default=range(3)) % 3
    call.arguments[3:] = [None] * (3 - len(call.arguments)) + [axes + (axes == 2)]
