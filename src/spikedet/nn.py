"""The PyTorch layers, for building networks of your own. Needs the `train` extra."""

from spikedet.sw.nn.attention import DSSA, AttentionBlock, GlobalMixer, LocalAmplifier
from spikedet.sw.nn.budget import SpikeBudget, SpikeCount, count_spikes
from spikedet.sw.nn.conversion import convert_relu
from spikedet.sw.nn.detector import SpikeDet
from spikedet.sw.nn.front_ends import EventDetector, EventFrontEnd
from spikedet.sw.nn.head import DetectionHead
from spikedet.sw.nn.layers import Aggregation, C3k, ConvNorm, Residual, SpikingConv
from spikedet.sw.nn.neuron import TELIF, replace_neurons, spike_train, train_value
from spikedet.sw.nn.streaming import LIF, StreamingTELIF, TimeStepped
from spikedet.sw.training.checkpoint import load_checkpoint

__all__ = [
    "DSSA",
    "LIF",
    "TELIF",
    "Aggregation",
    "AttentionBlock",
    "C3k",
    "ConvNorm",
    "DetectionHead",
    "EventDetector",
    "EventFrontEnd",
    "GlobalMixer",
    "LocalAmplifier",
    "Residual",
    "SpikeBudget",
    "SpikeCount",
    "SpikeDet",
    "SpikingConv",
    "StreamingTELIF",
    "TimeStepped",
    "convert_relu",
    "count_spikes",
    "load_checkpoint",
    "replace_neurons",
    "spike_train",
    "train_value",
]
