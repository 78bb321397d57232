"""Which task a model is for."""

from collections.abc import Callable, Mapping

from spikedet.spec.host import Host, TaskName
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.classes import numbers_as_names
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.source import Shape
from spikedet.sw.tasks.classification.task import ClassificationTask
from spikedet.sw.tasks.detection.task import DetectionTask
from spikedet.sw.tasks.segmentation.task import SegmentationTask
from spikedet.sw.tasks.task import Task

TASKS: dict[TaskName, type[Task]] = {
    "detect": DetectionTask,
    "classify": ClassificationTask,
    "segment": SegmentationTask,
}

OutputShapes = Callable[[], Mapping[str, Shape]]


def stated_task(host: Host, options: HostOptions | None = None) -> TaskName | None:
    """Give the task that the user or the model states. A decoder or a head says that it is detection."""
    if options and options.decoder:
        return "detect"
    return host.task or ("detect" if host.head else None)


def task_type(host: Host) -> type[Task]:
    return TASKS[stated_task(host) or "detect"]


def settle_task(host: Host, options: HostOptions, shapes: OutputShapes, of_data: TaskName | None = None) -> Host:
    """Give `host` a task and a name for each class. Unless something says otherwise, one vector is a classifier's."""
    name = stated_task(host, options) or of_data
    name = name or ("classify" if ClassificationTask.count_classes(shapes()) else "detect")
    if not (expected := TASKS[name].expected_outputs):
        return host.model_copy(update={"task": name})
    classes = TASKS[name].count_classes(shapes())
    if classes is None:
        given = ", ".join(f"{output!r} {shape}" for output, shape in shapes().items())
        raise SpikedetError(f"To {name}, a model gives {expected}. This one gives {given}. Check --task and the data.")
    if host.names and len(host.names) != classes:
        raise SpikedetError(f"The model has {classes} classes, but {len(host.names)} names. Give others with --names.")
    return host.model_copy(update={"task": name, "names": host.names or numbers_as_names(classes)})
