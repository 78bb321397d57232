"""The PyTorch layers, for building networks of your own. Needs the `train` extra."""

from spikedet.sw.nn.attention import DSSA, GlobalMixer, LocalAmplifier, SpikingAttention
from spikedet.sw.nn.attention_block import AttentionBlock
from spikedet.sw.nn.attention_cost import attention_accumulates
from spikedet.sw.nn.budget import SpikeBudget, SpikeCount, count_spikes
from spikedet.sw.nn.classifier import SpikeClassifier
from spikedet.sw.nn.conversion import convert_relu
from spikedet.sw.nn.dasnn import DASNN
from spikedet.sw.nn.detector import SpikeDet
from spikedet.sw.nn.front_ends import EventDetector, EventFrontEnd
from spikedet.sw.nn.head import ClassHead, DetectionHead
from spikedet.sw.nn.layers import Aggregation, C3k, ConvNorm, Residual, SpikingConv
from spikedet.sw.nn.neuron import ILIF, TELIF, replace_neurons, spike_train, train_value
from spikedet.sw.nn.rival_attention import QKCA, QKTA, SDSA1, SDSA3
from spikedet.sw.nn.rvt import RVT
from spikedet.sw.nn.segmenter import SpikeSegmenter
from spikedet.sw.nn.streaming import LIF, PLIF, StreamingTELIF, TimeStepped
from spikedet.sw.nn.yolox import YoloxHead
from spikedet.sw.training.checkpoint import load_checkpoint

__all__ = [
    "DASNN",
    "DSSA",
    "ILIF",
    "LIF",
    "PLIF",
    "QKCA",
    "QKTA",
    "RVT",
    "SDSA1",
    "SDSA3",
    "TELIF",
    "Aggregation",
    "AttentionBlock",
    "C3k",
    "ClassHead",
    "ConvNorm",
    "DetectionHead",
    "EventDetector",
    "EventFrontEnd",
    "GlobalMixer",
    "LocalAmplifier",
    "Residual",
    "SpikeBudget",
    "SpikeClassifier",
    "SpikeCount",
    "SpikeDet",
    "SpikeSegmenter",
    "SpikingAttention",
    "SpikingConv",
    "StreamingTELIF",
    "TimeStepped",
    "YoloxHead",
    "attention_accumulates",
    "convert_relu",
    "count_spikes",
    "load_checkpoint",
    "replace_neurons",
    "spike_train",
    "train_value",
]
