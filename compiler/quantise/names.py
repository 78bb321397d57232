"""Gives layers and tensors short, distinct names."""

import re
from collections import Counter


class LayerNames:
    def __init__(self) -> None:
        self._of_nodes: dict[str, str] = {}
        self._layers, self._tensors = _Distinct(), _Distinct()

    def layer(self, node_name: str) -> str:
        """Return a node's name without what exporters add to it, so that `/stem/conv/Conv` is `stem.conv`."""
        if node_name not in self._of_nodes:
            bare = re.sub(r"(?<=.)/(Conv|ConvTranspose|Gemm|MatMul|Floor|Round)$|^node_|^onnx::", "", node_name)
            path = bare.strip("/").split("/")
            path = [part for part, after in zip(path, [*path[1:], ""], strict=True) if not after.startswith(f"{part}.")]
            self._of_nodes[node_name] = self._layers.claim(".".join(path) or "layer")
        return self._of_nodes[node_name]

    def new_tensor(self, node_name: str) -> str:
        return self._tensors.claim(self.layer(node_name))


class _Distinct:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def claim(self, name: str) -> str:
        """Return the name itself, or else the first free one of `name~1`, `name~2` and so on."""
        free = name
        while free in self._taken:
            self._repeats[name] += 1
            free = f"{name}~{self._repeats[name]}"
        self._taken.add(free)
        return free
