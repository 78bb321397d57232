import numpy as np
import onnxruntime

import spikedet
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator


def compiled_exactly(model, frame, folder, **options):
    """Compile a model, and check on one frame that its integer ONNX, the simulator and the RTL agree."""
    program = spikedet.compile(model, integer_onnx=folder / "integer.onnx", **options).program
    simulated = Simulator(program).run({"pixels": frame})
    on_rtl = RtlSimulator(program, quick=True).run({"pixels": frame})
    session = onnxruntime.InferenceSession(folder / "integer.onnx")
    expected = dict(
        zip((each.name for each in session.get_outputs()), session.run(None, {"pixels": frame}), strict=True)
    )
    assert any(np.ptp(values) for values in expected.values())
    np.testing.assert_equal(dict(simulated.outputs), expected)
    np.testing.assert_equal(dict(on_rtl.outputs), expected)
    return program
