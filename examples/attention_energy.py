"""DSSA's share of SDSA-3's energy, which the paper gives as 36%, from two checkpoints that were trained alike.

python examples/attention_energy.py runs/dssa/model.safetensors runs/sdsa3/model.safetensors DATA
"""

import statistics
import sys

import torch

from spikedet.nn import attention_accumulates
from spikedet.runtime.loop import frames_of
from spikedet.sw.sources.opening import open_inputs
from spikedet.sw.training.checkpoint import Checkpoint, core_and_host


def mean_accumulates(path, data):
    checkpoint = Checkpoint.load(path)
    core, host = core_and_host(checkpoint.network(), checkpoint.description.host)
    frames = frames_of(open_inputs(data, host, split="val"), checkpoint.description.shape)
    return statistics.fmean(attention_accumulates(core, torch.from_numpy(frame)) for frame in frames)


*checkpoints, data = sys.argv[1:]
dssa, sdsa3 = (mean_accumulates(path, data) for path in checkpoints)
print(f"Accumulates in a mean frame: {dssa:,.0f} in DSSA and {sdsa3:,.0f} in SDSA-3. The share is {dssa / sdsa3:.0%}.")
