from importlib.resources import files

import numpy as np
import onnx

from spikedet.sw.training.checkpoint import Checkpoint
from spikedet.sw.training.export import export
from spikedet.sw.training.recipes import make_recipe

PRETRAINED = files("spikedet.sw") / "pretrained"


def test_the_shipped_checkpoint_is_a_whole_run_of_the_documented_preset():
    description = Checkpoint.load(PRETRAINED / "ssdd.safetensors").description
    assert description.recipe == make_recipe("ships", highest_threshold=0)
    assert len(description.history) == description.recipe.epochs


def test_the_shipped_onnx_is_the_export_of_the_shipped_checkpoint(tmp_path):
    def kernels(path):
        graph = onnx.load(path).graph
        tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        return np.concatenate(
            [tensors[n].ravel() for node in graph.node if node.op_type == "Conv" for n in node.input[1:]]
        )

    exported = export(PRETRAINED / "ssdd.safetensors", tmp_path / "model.onnx")
    np.testing.assert_allclose(kernels(PRETRAINED / "ssdd.onnx"), kernels(exported), atol=1e-5)
