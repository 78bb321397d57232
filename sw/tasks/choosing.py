"""Which task a model is for."""

from spikedet.spec.host import Host
from spikedet.sw.tasks.detection.task import DetectionTask
from spikedet.sw.tasks.task import Task


def task_type(host: Host) -> type[Task]:
    return DetectionTask
