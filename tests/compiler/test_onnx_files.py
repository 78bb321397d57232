"""Models as exporters write them, the host's tail, and what is refused."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from spikedet.compiler import read
from spikedet.compiler.lower import lower
from spikedet.compiler.read.operators import page
from spikedet.support.errors import SpikedetError
from tests.onnx_graphs import Sketch, decibels, pixels, run_float, run_integer

FRAMES = pixels((3, 8, 8))


def lower_model(model, folder, frames=FRAMES, **options):
    onnx.save(model, folder / "edited.onnx")
    return lower(folder / "edited.onnx", frames=lambda shape: frames[:, None], **options)


def spiking(opset=17):
    sketch = Sketch(FRAMES, opset=opset)
    return sketch, sketch.neuron(sketch.conv(sketch.input, 4))


@pytest.fixture
def small():
    sketch, spikes = spiking()
    return sketch.finish(sketch.conv(spikes, 3))


def test_the_table_of_operators_is_current():
    text = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
    assert text == page(), "run `python -m spikedet.compiler.read.operators > docs/operators.md`"


def test_every_reader_in_the_compiler_is_in_the_table():
    sources = "".join(path.read_text(encoding="utf-8") for path in Path(read.__file__).parents[1].rglob("*.py"))
    written = set(re.findall(r'"(\w+)"', "".join(re.findall(r"@reads\([^)]*", sources))))
    command = [sys.executable, "-m", "spikedet.compiler.read.operators"]  # Other tests have imported more modules.
    table = subprocess.run(command, capture_output=True, check=True).stdout
    assert len(written) > 40
    assert not [name for name in written if f"`{name}`".encode() not in table], "import its module in operators.py"


def test_a_symbolic_batch_stays_and_a_symbolic_size_is_given(small, tmp_path):
    model = small.model(batch="n")
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[2].dim_param, value.type.tensor_type.shape.dim[3].dim_param = "h", "w"
    with pytest.raises(SpikedetError, match="--size H W"):
        lower_model(model, tmp_path)
    integer = lower_model(model, tmp_path, size=(8, 8)).integer_onnx()
    onnx.checker.check_model(integer, full_check=True)
    (actual,) = onnxruntime.InferenceSession(integer.SerializeToString()).run(None, {"frame": FRAMES})
    np.testing.assert_array_equal(actual, run_float(small)[0])


def test_float16_with_initialisers_among_the_inputs_and_the_newest_opset(small, tmp_path):
    model = small.model()
    model.opset_import[0].version, model.ir_version = onnx.defs.onnx_opset_version(), onnx.IR_VERSION
    for constant in model.graph.initializer:
        constant.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(constant).astype(np.float16), constant.name))
        model.graph.input.append(helper.make_tensor_value_info(constant.name, TensorProto.FLOAT16, constant.dims))
    for value in (model.graph.input[0], *model.graph.output):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16
    (actual,) = run_integer(lower_model(model, tmp_path), FRAMES.astype(np.float16))
    np.testing.assert_array_equal(actual, run_float(small)[0])


def test_external_data_is_read(small, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(small.model(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    lowered = lower(path, frames=lambda shape: FRAMES[:, None])
    np.testing.assert_array_equal(run_integer(lowered, FRAMES)[0], run_float(small)[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_both_pytorch_exporters(dynamo, tmp_path):
    torch = pytest.importorskip("torch")
    nn, functional = torch.nn, torch.nn.functional

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU6(), nn.BatchNorm2d(8))
            self.mix, self.head = nn.Conv2d(8, 6, 3, dilation=2), nn.Linear(6, 5)

        def forward(self, x):
            x = self.stem(x).unflatten(1, (2, 4)).transpose(1, 2).flatten(1, 2)
            x = functional.max_pool2d(x, 3, 2, ceil_mode=True)
            x = functional.interpolate(x, size=(2 * x.shape[2], 2 * x.shape[3]), mode="bilinear")
            x = self.mix(functional.pad(x, (1, 2, 2, 1))).relu()
            return self.head(functional.adaptive_avg_pool2d(x, 1).view(x.shape[0], -1))

    torch.manual_seed(0)
    net, frames = Net().eval(), pixels((3, 8, 8), 16) / 255
    torch.onnx.export(net, (torch.zeros(1, 3, 8, 8),), tmp_path / "net.onnx", dynamo=dynamo, verbose=False)
    lowered = lower(tmp_path / "net.onnx", frames=lambda shape: frames[:, None])
    assert decibels(net(torch.from_numpy(frames)).detach().numpy(), run_integer(lowered, frames)[0]) > 35


@pytest.mark.parametrize(
    "attributes",
    [
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        {"mode": "cubic"},
        {"mode": "nearest", "nearest_mode": "ceil"},
    ],
)
def test_any_resize_by_sizes(attributes, tmp_path):
    sketch, spikes = spiking()
    sketch.finish(sketch.op("Resize", spikes, None, None, [1, 4, 19, 13], **attributes))
    lowered = sketch.lower(tmp_path)
    assert not lowered.network.tail
    assert decibels(run_float(sketch)[0], run_integer(lowered, FRAMES)[0]) > 60


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_no_ceil_mode_window_starts_in_the_padding(op_type, tmp_path):
    sketch, spikes = spiking(opset=22)
    sketch.finish(sketch.op(op_type, spikes, kernel_shape=[2, 2], strides=[3, 3], pads=[1] * 4, ceil_mode=1))
    np.testing.assert_array_equal(run_integer(sketch.lower(tmp_path), FRAMES)[0], run_float(sketch)[0])


@pytest.mark.parametrize("opset", [9, 12, 18])
def test_the_host_decodes_boxes_and_the_report_lists_it(opset, tmp_path):
    sketch, spikes = spiking(opset)
    bins = sketch.op("Transpose", sketch.op("Reshape", sketch.conv(spikes, 8), [1, 2, 4, 64]), perm=[0, 2, 1, 3])
    sides = sketch.op("Conv", sketch.op("Softmax", bins, axis=1), np.arange(4.0).reshape(1, 4, 1, 1))
    scores = sketch.resize(sketch.op("Sigmoid", sketch.conv(spikes, 2)), 3)
    sketch.finish(sketch.op("Add", sides, np.arange(64.0)), scores, spikes)
    lowered = sketch.lower(tmp_path)
    assert {"Softmax", "Conv", "Sigmoid", "Add"} <= {node.split()[0] for node in lowered.report.host_nodes}
    for expected, actual in zip(run_float(sketch), run_integer(lowered, FRAMES), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_one_message_names_every_node_that_cannot_run(tmp_path):
    sketch, x = spiking()
    names = []
    for _ in range(2):
        x = sketch.conv(x, 4)
        x = sketch.op("Mul", x, sketch.op("Sigmoid", x))
        names.append(sketch.nodes[-2].name)
    x = sketch.op("Add", sketch.conv(x, 4), np.arange(8.0))
    names.append(sketch.nodes[-1].name)
    x = sketch.op("ConvTranspose", x, np.ones((4, 1, 2, 2)), dilations=[2, 2])
    names.append(sketch.nodes[-1].name)
    with pytest.raises(SpikedetError) as refusal:
        sketch.finish(x).lower(tmp_path)
    message = str(refusal.value)
    assert all(repr(name) in message for name in names)
    assert all(words in message for words in ("model.onnx", "SiLU", "Train with ReLU", "position", "dilations"))
    assert len(message.splitlines()) == 5
    assert message.endswith("onnx.utils.extract_model with ['n4_0'] as the outputs.")


def test_a_refusal_fits_on_a_screen(tmp_path):
    sketch, x = spiking()
    for op_type in ("Sigmoid", "Tanh", "Sin", "Abs", "Softmax") * 30:
        x = sketch.conv(sketch.op(op_type, x), 4, 1)
        sketch.nodes[-2].name = "/model" + "/block" * 40 + sketch.nodes[-2].name
    with pytest.raises(SpikedetError, match="and 58 more") as refusal:
        sketch.finish(x).lower(tmp_path)
    assert sum(-(-len(line) // 100) for line in str(refusal.value).splitlines()) <= 24


def test_a_model_that_is_cut_where_the_refusal_says_compiles(tmp_path):
    sketch, spikes = spiking()
    path = sketch.finish(sketch.conv(sketch.op("Sin", sketch.conv(spikes, 4)), 2)).save(tmp_path)
    with pytest.raises(SpikedetError) as refusal:
        lower(path)
    onnx.utils.extract_model(
        path, tmp_path / "cut.onnx", ["frame"], re.findall(r"\['(.*)'\] as the outputs", str(refusal.value))
    )
    assert len(lower(tmp_path / "cut.onnx", frames=lambda shape: FRAMES[:, None]).network.layers) == 2


def test_a_product_of_two_membranes_is_refused(tmp_path):
    sketch, spikes = spiking()
    sketch.finish(sketch.conv(sketch.neuron(sketch.op("Mul", sketch.conv(spikes, 4), sketch.conv(spikes, 4))), 2))
    with pytest.raises(SpikedetError, match="Put a neuron or a ReLU before one"):
        sketch.lower(tmp_path)


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    sketch, spikes = spiking()
    with pytest.raises(SpikedetError, match=r"'n4'.*NaN"):
        sketch.finish(sketch.op("Conv", spikes, np.full((1, 4, 1, 1), np.nan))).lower(tmp_path)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [(FRAMES[:0], "no calibration frames"), (FRAMES[:, :2], "takes frames of"), (0 * FRAMES, "all zero")],
)
def test_useless_calibration_is_refused(small, frames, cause, tmp_path):
    with pytest.raises(SpikedetError, match=cause):
        lower_model(small.model(), tmp_path, frames)


def test_an_output_whose_weights_have_decayed_away_is_its_bias(tmp_path):
    sketch, spikes = spiking()
    sketch.finish(sketch.op("Conv", spikes, np.full((2, 4, 1, 1), 1e-40), np.array([0.375, -3.0])))
    np.testing.assert_allclose(run_integer(sketch.lower(tmp_path), FRAMES)[0], run_float(sketch)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("op_type", "huge"),
    [("ConvTranspose", {"strides": [2000] * 2}), ("MaxPool", {"kernel_shape": [9000] * 2, "pads": [8999] * 4})],
)
def test_a_layer_that_would_take_hours_is_refused(small, op_type, huge, tmp_path):
    model = small.model()
    last = model.graph.node[-1]
    inputs = [last.input[0], "ones"] if op_type == "ConvTranspose" else last.input[:1]
    model.graph.node.append(helper.make_node(op_type, inputs, ["huge"], **huge))
    model.graph.initializer.append(numpy_helper.from_array(np.ones((4, 4, 1, 1), np.float32), "ones"))
    last.input[0] = "huge"
    with pytest.raises(SpikedetError, match=f"{op_type}.* is past"):
        lower_model(model, tmp_path)


def test_a_node_that_breaks_its_opsets_rules_is_refused(tmp_path):
    sketch, spikes = spiking(opset=9)
    model = sketch.finish(sketch.conv(spikes, 3)).model()
    model.opset_import[0].version = 13  # in which a Clip's bounds are no attributes
    with pytest.raises(SpikedetError, match=r"edited\.onnx.*attribute.*Clip"):
        lower_model(model, tmp_path)


@pytest.mark.parametrize(("swap", "back"), [([0, 3, 2, 1],) * 2, ([0, 1, 3, 2],) * 2, ([0, 3, 2, 1], [0, 1, 3, 2])])
def test_a_softmax_between_transposes_keeps_its_values_and_their_order(swap, back, tmp_path):
    sketch, spikes = spiking(opset=11)
    swapped = sketch.op("Transpose", sketch.conv(spikes, 3), perm=swap)
    sketch.finish(sketch.op("Transpose", sketch.op("Softmax", swapped, axis=3), perm=back))
    np.testing.assert_allclose(run_integer(sketch.lower(tmp_path), FRAMES)[0], run_float(sketch)[0], atol=1e-3)
