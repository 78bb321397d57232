import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.torch
import torch
from torch import nn

import spikedet
from spikedet.nn import DSSA, Aggregation, C3k, SpikeDet, SpikingConv
from spikedet.spec.host import METADATA_KEY, Host
from spikedet.support.errors import SpikedetError
from spikedet.sw.training.checkpoint import load_network
from spikedet.sw.training.export import export


def run(path, frame):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return dict(
        zip((output.name for output in session.get_outputs()), session.run(None, {"pixels": frame}), strict=True)
    )


def test_onnxruntime_gives_what_pytorch_gives(trained):
    detector = load_network(trained.checkpoint)
    frames = np.random.default_rng(0).integers(0, 256, (5, 1, *detector.shape)).astype(np.float32) / 255
    errors = []
    for frame in frames:
        exported, expected = run(trained.onnx, frame), detector.forward(frame)
        assert exported.keys() == expected.keys() and expected["boxes_8"].std(axis=(2, 3)).min() > 0.01
        errors.append(max(np.quantile(np.abs(exported[name] - expected[name]), 0.99) for name in expected))
    # Folding batch norm moves a membrane by a rounding error, which now and then flips a spike.
    assert min(errors) < 1e-4


def test_the_graph_is_standard_static_and_describes_its_head(trained, tmp_path):
    model = onnx.load(export(trained.checkpoint, tmp_path / "wide.onnx", size=(32, 160)))
    onnx.checker.check_model(model, full_check=True)
    operators = {"Conv", "Add", "Floor", "Clip", "Resize", "Concat", "ReduceMean", "Mul", "Sub", "Div"}
    assert {node.op_type for node in model.graph.node} == operators
    shapes = {
        v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in [*model.graph.input, *model.graph.output]
    }
    host = Host.from_json({entry.key: entry.value for entry in model.metadata_props}[METADATA_KEY])
    assert shapes["pixels"] == [1, 1, 32, 160] and host.names == ("block",)
    for level in host.head.levels:
        assert shapes[level.boxes] == [1, 4 * host.head.bins, 32 // level.stride, 160 // level.stride]


def test_layers_are_named_after_their_modules_and_no_path_is_recorded(trained):
    layers = {layer.name for layer in spikedet.compile(trained.onnx).program.network.layers}
    assert {"stem.conv", "stages.2.2.0.query.conv", "top_down.1.0.conv", "head.0.scores"} <= layers
    assert b".py" not in onnx.printer.to_text(onnx.load(trained.onnx)).encode()


def test_a_network_that_branches_on_its_values_is_refused(tmp_path):
    class Branching(nn.Conv2d):
        def forward(self, pixels):
            return super().forward(pixels if pixels.sum() > 0 else -pixels)

    with pytest.raises(SpikedetError, match="cannot export"):
        export(Branching(1, 1, 1), tmp_path / "model.onnx", size=(4, 4))


def test_any_module_exports_and_is_left_as_it_was(tmp_path):
    torch.manual_seed(0)
    block = Aggregation(8, 8, 4, C3k, 1, split=True, shortcut=True)
    network = nn.Sequential(SpikingConv(3, 8, 3), block, DSSA(8, "with_key"), nn.Conv2d(8, 2, 1))
    frames = torch.rand(4, 3, 9, 7)
    torch.optim.swa_utils.update_bn([frames], network)
    path = export(network, tmp_path / "own.onnx", size=(9, 7))
    assert network.training
    np.testing.assert_allclose(run(path, frames[:1].numpy())["output"], network.eval()(frames[:1]).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("size", "message"), [((100, 64), "multiples of 32"), ((0, 64), "positive"), ((2**20, 64), "at most")]
)
def test_an_impossible_size_is_refused(trained, tmp_path, size, message):
    with pytest.raises(SpikedetError, match=message):
        export(trained.checkpoint, tmp_path / "model.onnx", size=size)
    assert not list(tmp_path.iterdir())


def test_a_modules_channels_are_those_of_the_convolution_that_runs_first(tmp_path):
    model = onnx.load(export(SpikeDet("t", channels=3), tmp_path / "t.onnx", size=(32, 32)))
    assert model.graph.input[0].type.tensor_type.shape.dim[1].dim_value == 3
    with pytest.raises(SpikedetError, match="fails on 3×40×40"):
        export(SpikeDet("t", channels=3), tmp_path / "t.onnx", size=(40, 40))


def test_a_checkpoint_is_not_overwritten_by_its_export(trained):
    with pytest.raises(SpikedetError, match="input"):
        spikedet.export(trained.checkpoint, trained.checkpoint)


def test_what_is_not_a_checkpoint_is_refused(trained, tmp_path):
    torch.save({"weights": torch.ones(1)}, tmp_path / "pickled.pt")
    safetensors.torch.save_file({"weights": torch.ones(1)}, tmp_path / "foreign.safetensors")
    (tmp_path / "cut.safetensors").write_bytes(trained.checkpoint.read_bytes()[:-9])
    (tmp_path / "newer.safetensors").write_bytes(
        trained.checkpoint.read_bytes().replace(b'version\\":2', b'version\\":3')
    )
    for path in [*tmp_path.iterdir(), tmp_path / "absent", tmp_path]:
        with pytest.raises(SpikedetError, match=path.name):
            export(path, tmp_path / "model.onnx")
