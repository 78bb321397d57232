"""Every kind of block that the compiler reads, from ONNX to the Verilog, against onnxruntime on the integer graph."""

import numpy as np
import pytest

from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.spec.target import Target
from tests.hw.programs import program_for
from tests.onnx_graphs import run_integer
from tests.random_graphs import BLOCKS, relu_sketch, spiking_sketch


@pytest.mark.parametrize("make", [spiking_sketch, relu_sketch])
@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_is_equal_on_the_rtl(block, make, tmp_path):
    sketch = make(BLOCKS.index(block), blocks=2, only=block)
    lowered, frame = sketch.lower(tmp_path), sketch.frames[:1]
    result = RtlSimulator(program_for(lowered.network, Target()), quick=True).run({sketch.input.name: frame})
    np.testing.assert_equal(list(result.outputs.values()), run_integer(lowered, frame))
