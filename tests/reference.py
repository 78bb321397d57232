"""The slow and obvious interpreter: one spike at a time, each adding one shifted weight to each sum that it feeds."""

import numpy as np


def interpret(network, inputs):
    """Every tensor, and the accumulates of each layer, from the input tensors (height × width × channels)."""
    tensors = {tensor: np.asarray(values, np.int64) for tensor, values in inputs.items()}
    accumulates, kept = [], 0
    for layer in network.layers:
        shape = (layer.output.height, layer.output.width, layer.output.channels)
        output = tensors.setdefault(layer.output, np.zeros(shape, np.int64))
        sums, count = layer_sums(layer, tensors)
        sums += kept
        place(layer, output)[:] = fired = np.clip(sums >> layer.shifts.astype(np.int64), 0, layer.output.ceiling)
        if carry := layer.carry:
            sums = np.where(fired > 0, 0, sums) if carry.hard else sums - fired * 2**20
        kept = sums * carry.leak // 256 if carry else 0
        accumulates.append(count)
    return tensors, accumulates


def place(layer, output):
    """The part of its output that a layer writes."""
    rows, columns = (slice(o, o + n * s, s) for o, n, s in zip(layer.origin, layer.size, layer.step, strict=True))
    return output[rows, columns, layer.first_channel : layer.first_channel + layer.channels]


def layer_sums(layer, tensors):
    sums = np.zeros((*layer.size, layer.channels), np.int64)
    accumulates = 0
    for y, x in np.ndindex(*layer.size):
        u = layer.bias.copy()
        for term in layer.terms:
            weights = term.tap_weights.astype(np.int64) << term.shifts.astype(np.int64).reshape(-1, 1, 1, 1)
            inputs_per_group, outputs_per_group = weights.shape[1], layer.channels // term.groups
            for i, j, channel, value in taps(term, tensors[term.source], y, x):
                group, member = divmod(channel, inputs_per_group)
                fed = slice(group * outputs_per_group, (group + 1) * outputs_per_group)
                total = 0 if layer.maximum else u[fed]
                for step in spikes(value):
                    total = total + (weights[fed, member, i, j] << step)
                    accumulates += outputs_per_group
                u[fed] = np.maximum(u[fed], total) if layer.maximum else total
        if layer.gate:
            gated = layer.gate.offset.copy()
            for channel in range(layer.channels):
                for step in spikes(tensors[layer.gate.source][y, x, layer.gate.first_channel + channel]):
                    gated[channel] += u[channel] << step
                    accumulates += 1
            u = gated
        sums[y, x] = u
    return sums, accumulates


def taps(term, source, y, x):
    """Each value that a term reads for one position, with its tap and channel."""
    for i, j in np.ndindex(*term.kernel):
        row = term.origin[0] + y * term.stride[0] + i * term.dilation[0]
        column = term.origin[1] + x * term.stride[1] + j * term.dilation[1]
        inside = 0 <= row < term.source.height and 0 <= column < term.source.width
        for channel in range(term.channels):
            yield i, j, channel, source[row, column, term.first_channel + channel] if inside else term.pad


def spikes(value):
    """The steps at which a value's train has a spike; step n weighs 2ⁿ."""
    value = int(value)
    return [step for step in range(value.bit_length()) if value >> step & 1]
