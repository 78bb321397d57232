"""A function in place of a network, through the same loop as every verb."""

from spikedet.runtime.loop import run_items
from spikedet.runtime.models import Model
from spikedet.sim.backend import FloatBackend
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.opening import open_inputs
from spikedet.sw.tasks.choosing import task_type


def predict(forward, shape, host, image, confidence=0.25, scoring=False, **options):
    task = task_type(host)(host, HostOptions(**options), confidence, scoring)
    (result,) = run_items(Model(FloatBackend(forward), shape, host), task, open_inputs(image, host))
    return result.prediction
