"""A core that is quick to build, and small programs for it."""

from spikedet.compiler.schedule import schedule
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from tests.networks import random_network

TINY = Target(
    lanes=16,
    columns=8,
    neurons=2,
    bus_bytes=4,
    dram_bytes_per_cycle=4,
    dram_latency=3,
    burst_beats=8,
    spike_buffer_bytes=2048,
    weight_buffer_bytes=1024,
    sum_buffer_bytes=512,
)


def program_for(network, target):
    return Program(network, target, schedule(network, target))


def random_program(seed, target=TINY, tensors=5, lean=False):
    return program_for(random_network(seed, target.accumulator_bits, tensors, lean), target)
