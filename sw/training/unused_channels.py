"""Removes from an ONNX graph the channels that no weight reads. The outputs do not change."""

import numpy as np
import onnx_ir as ir

# In these operators, channel c of the result depends only on channel c of each map that goes in.
CHANNELWISE = {"Add", "Sub", "Mul", "Div", "Floor", "Clip", "Relu", "MaxPool", "AveragePool", "GlobalAveragePool"}


class _Bundles:
    """Numbers every channel of every map, and joins those that must stay or go together, as across a shortcut."""

    def __init__(self) -> None:
        self.channels: dict[ir.Value, np.ndarray] = {}
        self.used: list[np.ndarray] = []
        self.labels = np.zeros(0, int)

    def of(self, value: ir.Value) -> np.ndarray:
        if value not in self.channels:
            self.channels[value] = len(self.labels) + np.arange(_width(value))
            self.labels = np.concatenate([self.labels, self.channels[value]])
        return self.channels[value]

    def join(self, first: np.ndarray, second: np.ndarray) -> None:
        while (differs := self.labels[first] != self.labels[second]).any():
            pairs = self.labels[first][differs], self.labels[second][differs]
            merged = np.arange(len(self.labels))
            merged[np.maximum(*pairs)] = np.minimum(*pairs)
            self.labels = merged[self.labels]

    def kept(self) -> dict[ir.Value, np.ndarray]:
        used = np.zeros(len(self.labels), bool)
        used[self.labels[np.concatenate(self.used)]] = True
        for channels in self.channels.values():  # A map cannot be empty.
            used[self.labels[channels[:1]]] |= not used[self.labels[channels]].any()
        return {value: used[self.labels[channels]] for value, channels in self.channels.items()}


def remove_unused_channels(graph: ir.Graph) -> None:
    bundles = _Bundles()
    bundles.used += [bundles.of(value) for value in (*graph.inputs, *graph.outputs)]
    for node in graph:
        _follow(node, bundles)
    kept = bundles.kept()
    for node in graph:
        if node.op_type == "Conv" and _has_constant_weights(node):
            _narrow(node, graph, kept)
    for value, channels in kept.items():
        if not channels.all() and value.shape is not None:
            value.shape = ir.Shape([value.shape[0], int(channels.sum()), *value.shape[2:]])


def _follow(node: ir.Node, bundles: _Bundles) -> None:
    """Note which of the node's channels are read, and which only pass through it."""
    maps = [value for value in node.inputs if value is not None and value.const_value is None]
    widths, result = [_width(value) for value in maps], bundles.of(node.outputs[0])
    constants = [value.const_value.numpy() for value in node.inputs if value and value.const_value is not None]
    groups = node.attributes.get_int("group", 1)
    if node.op_type == "Conv" and _has_constant_weights(node) and groups == 1 and widths[0]:
        bundles.used.append(bundles.of(maps[0])[constants[0].any(axis=(0, 2, 3))])
    elif node.op_type == "Concat" and node.attributes.get_int("axis") == 1 and sum(widths) == len(result) > 0:
        bundles.join(np.concatenate([bundles.of(value) for value in maps]), result)
    elif len(node.outputs) == 1 and set(widths) == {len(result)} and _is_channelwise(node, constants, len(result)):
        for value in maps:
            bundles.join(bundles.of(value), result)
    else:
        bundles.used += [bundles.of(value) for value in (*maps, *node.outputs)]


def _is_channelwise(node: ir.Node, constants: list[np.ndarray], width: int) -> bool:
    match node.op_type:
        case "Conv":
            return _has_constant_weights(node) and node.attributes.get_int("group", 1) == width
        case "ReduceMean":
            return len(constants) == 1 and set(constants[0] % 4) == {2, 3}
        case "Resize":  # Its fourth input would state the number of channels.
            return not any(node.inputs[3:])
    return node.op_type in CHANNELWISE and all(constant.size == 1 for constant in constants)


def _narrow(node: ir.Node, graph: ir.Graph, kept: dict[ir.Value, np.ndarray]) -> None:
    assert node.inputs[0] is not None
    inputs, outputs = kept[node.inputs[0]], kept[node.outputs[0]]
    if inputs.all() and outputs.all():
        return
    depthwise = node.attributes.get_int("group", 1) != 1
    if depthwise:
        node.attributes["group"] = ir.AttrInt64("group", int(outputs.sum()))
    for place, value in enumerate(node.inputs[1:], start=1):
        if value is not None and value.const_value is not None:
            array = value.const_value.numpy()[outputs]
            array = array[:, inputs] if array.ndim == 4 and not depthwise else array
            # The exporter shares equal constants between nodes, so each node gets a new one.
            tensor = ir.tensor(np.ascontiguousarray(array), name=f"{node.name}/{place}")
            narrowed = ir.val(tensor.name, tensor.dtype, array.shape, const_value=tensor)
            graph.register_initializer(narrowed)
            node.replace_input_with(place, narrowed)
            if not value.uses() and value.name:
                graph.initializers.pop(value.name, None)


def _has_constant_weights(node: ir.Node) -> bool:
    constant = [value.const_value is not None for value in node.inputs if value is not None]
    return not constant[0] and all(constant[1:])


def _width(value: ir.Value) -> int:
    """Count a map's channels. Anything that is not a map of known width has none."""
    shape = value.shape
    return shape[1] if shape is not None and len(shape) == 4 and isinstance(shape[1], int) else 0
