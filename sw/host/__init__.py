"""What the host does around a network: frames from images, boxes from outputs, and mAP. No PyTorch."""

from spikedet.sw.host.boxes import Detections, nms
from spikedet.sw.host.detector import Decoder, Detector, Forward
from spikedet.sw.host.frames import letterbox, to_frame
from spikedet.sw.host.score import Scores, evaluate, mean_average_precision

__all__ = [
    "Decoder",
    "Detections",
    "Detector",
    "Forward",
    "Scores",
    "evaluate",
    "letterbox",
    "mean_average_precision",
    "nms",
    "to_frame",
]
