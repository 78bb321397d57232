"""Measures what a network in training would cost on a target, for a budget in cycles or energy."""

import math
import statistics
from pathlib import Path

from spikedet.runtime.compilation import Compilation
from spikedet.runtime.loop import run_items
from spikedet.runtime.model_files import target_of
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options
from spikedet.sw.data import Dataset
from spikedet.sw.sources.opening import sample_inputs
from spikedet.sw.tasks.choosing import task_type

MEASURED_SAMPLES = 128


def measure_cost(onnx: Path, target: str, dataset: Dataset) -> dict[str, float]:
    """Give the simulator's mean for samples that are spread over the training split. Validation plays no part."""
    options = Options()
    # Only the cost matters here, and a refusal would end the run.
    program, _ = Compilation(onnx, target_of(target), options, accept_loss=True).run()
    model = ModelSpec.of(program, options).open()
    samples = dataset.train[:: math.ceil(len(dataset.train) / MEASURED_SAMPLES)]
    inputs = sample_inputs(dataset, samples, model.host, options)
    figures = [result.frame.figures for result in run_items(model, task_type(model.host)(model.host), inputs)]
    return {
        "cycles": statistics.fmean(each["cycles"] for each in figures),
        "energy_mj": statistics.fmean(each["energy_mj"]["total"] for each in figures),
    }
