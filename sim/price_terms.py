"""What the energy table prices: each term is a count, times whatever in the target's shape makes it dearer.

`spikedet power` fits the prices of these terms to the gates. A term may use only counts that the RTL is held to.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from spikedet.spec.counts import Counts
from spikedet.spec.target import SUM_BYTES, Target

Part = Literal["adders", "neurons", "clocks", "control"]


class Term(NamedTuple):
    meaning: str
    amount: Callable[[Counts, Target], Any]  # for each layer
    part: Part = "control"


class Buffer(NamedTuple):
    column: str  # of Counts
    ram_bytes: Callable[[Target], float]  # the size of one of its RAMs, which sets the price


def _sums(counts: Counts) -> Any:
    """A sum that leaves the array is either fired, or written to the sum buffer and read once."""
    return counts.neurons + counts.sum_buffer_bytes / (2 * SUM_BYTES)


def _computing(counts: Counts) -> Any:
    return counts.cycles - counts.memory_cycles


def _microseconds(counts: Counts, target: Target) -> Any:
    return counts.cycles / target.clock_mhz


PE_TERMS = {
    "accumulate": Term("An accumulate, in the PE", lambda c, t: c.ac_ops, "adders"),
    "pipelined_accumulate": Term("What a pipelined PE takes more", lambda c, t: c.ac_ops * t.pipelined, "adders"),
    "pe_weight": Term("A byte of the weight buffer, in the PE", lambda c, t: c.weight_buffer_bytes),
    "pe_queue": Term("A byte of the queues, in the PE", lambda c, t: c.queue_bytes),
    "pe_port_sum": Term("A sum that leaves the PE, for each port", lambda c, t: _sums(c) * t.ports),
    "pe_cycle": Term("A cycle of the PE", lambda c, t: c.cycles, "clocks"),
    "pe_lane_cycle": Term("A cycle of computing, for each lane", lambda c, t: _computing(c) * t.lanes, "clocks"),
}

PERIPHERY_TERMS = {
    "neuron_update": Term("An addition in the neuron bank", lambda c, t: _sums(c), "neurons"),
    "pipelined_update": Term("What a pipelined bank takes more", lambda c, t: _sums(c) * t.pipelined, "neurons"),
    "buffer_byte": Term("A byte of the spike buffer, outside the PE", lambda c, t: c.spike_buffer_bytes),
    "pipelined_byte": Term("What a pipelined buffer takes more", lambda c, t: c.spike_buffer_bytes * t.pipelined),
    "bus_byte": Term("A byte of DRAM traffic, in the core", lambda c, t: c.dram_bytes),
    "cycle": Term("A cycle outside the PE", lambda c, t: c.cycles, "clocks"),
    "lane_cycle": Term("A cycle of computing, for each lane", lambda c, t: _computing(c) * t.lanes, "clocks"),
}

# A picojoule in each microsecond is a microwatt.
LEAKAGE_TERMS = {
    "leakage": Term("A microsecond of leakage", _microseconds),
    "lane_leakage": Term("The same, for each lane", lambda c, t: _microseconds(c, t) * t.lanes),
    "pipelined_leakage": Term(
        "What a pipelined lane leaks more", lambda c, t: _microseconds(c, t) * t.lanes * t.pipelined
    ),
}

DENSE_INT8_TERMS = {
    "dense_mac": Term("A MAC of the dense int8 array", lambda c, t: c.dense_macs),
    "dense_nonzero_mac": Term("What it takes more if its input is not zero", lambda c, t: c.nonzero_macs),
}

SPARSE_INT8_TERMS = {
    "sparse_scan": Term("The sparse int8 array's search, for each dense MAC", lambda c, t: c.dense_macs),
    "sparse_mac": Term("A MAC that it does not skip", lambda c, t: c.nonzero_macs),
}

FITTED_TERMS = PE_TERMS | PERIPHERY_TERMS | LEAKAGE_TERMS | DENSE_INT8_TERMS | SPARSE_INT8_TERMS

BUFFERS = {
    "weight_buffer": Buffer("weight_buffer_bytes", lambda target: target.weight_ram_bytes),
    "spike_buffer": Buffer("spike_buffer_bytes", lambda target: target.spike_bank_bytes / target.word_bytes),
    "sum_buffer": Buffer("sum_buffer_bytes", lambda target: target.sum_buffer_bytes / target.neurons),
    "queues": Buffer("queue_bytes", lambda target: 1),
    "dma_rams": Buffer("dma_bytes", lambda target: target.chunk_beats),
}
