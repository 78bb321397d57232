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


PE_TERMS = {
    "accumulate": Term("An accumulate, in the PE", lambda counts, _: counts.ac_ops, "adders"),
    "pe_byte": Term("A byte of the spike buffer, in the PE", lambda counts, _: counts.spike_buffer_bytes),
    "pe_cycle": Term("A cycle of the PE", lambda counts, _: counts.cycles, "clocks"),
    "pe_lane_cycle": Term("A cycle of the PE, for each lane", lambda counts, t: counts.cycles * t.lanes, "clocks"),
    "pe_column_cycle": Term(
        "A cycle of the PE, for each column", lambda counts, t: counts.cycles * t.columns, "clocks"
    ),
}

PERIPHERY_TERMS = {
    # A sum is either fired, or written to the sum buffer and read once.
    "neuron_update": Term(
        "An addition in the neuron bank",
        lambda counts, _: counts.neurons + counts.sum_buffer_bytes / (2 * SUM_BYTES),
        "neurons",
    ),
    "buffer_byte": Term("A byte of the spike buffer, outside the PE", lambda counts, _: counts.spike_buffer_bytes),
    "spike": Term("A spike on its way to the PE", lambda counts, t: counts.ac_ops / t.columns),
    "bus_byte": Term("A byte of DRAM traffic, in the core", lambda counts, _: counts.dram_bytes),
    "cycle": Term("A cycle outside the PE", lambda counts, _: counts.cycles, "clocks"),
    "column_cycle": Term("The same, for each column", lambda counts, t: counts.cycles * t.columns, "clocks"),
    "neuron_cycle": Term("The same, for each neuron", lambda counts, t: counts.cycles * t.neurons, "clocks"),
}

# A picojoule in each microsecond is a microwatt.
LEAKAGE_TERMS = {
    "leakage": Term("A microsecond of leakage", lambda counts, t: counts.cycles / t.clock_mhz),
    "lane_leakage": Term("The same, for each lane", lambda counts, t: counts.cycles / t.clock_mhz * t.lanes),
    "column_leakage": Term("The same, for each column", lambda counts, t: counts.cycles / t.clock_mhz * t.columns),
}

DENSE_INT8_TERMS = {
    "dense_mac": Term("A MAC of the dense int8 array", lambda counts, _: counts.dense_macs),
    "dense_nonzero_mac": Term("What it takes more if its input is not zero", lambda counts, _: counts.nonzero_macs),
}

SPARSE_INT8_TERMS = {
    "sparse_scan": Term("The sparse int8 array's search, for each dense MAC", lambda counts, _: counts.dense_macs),
    "sparse_mac": Term("A MAC that it does not skip", lambda counts, _: counts.nonzero_macs),
}

FITTED_TERMS = PE_TERMS | PERIPHERY_TERMS | LEAKAGE_TERMS | DENSE_INT8_TERMS | SPARSE_INT8_TERMS

BUFFERS = {
    "weight_buffer": Buffer("weight_buffer_bytes", lambda target: target.weight_ram_bytes),
    "spike_buffer": Buffer("spike_buffer_bytes", lambda target: target.spike_bank_bytes / target.word_bytes),
    "sum_buffer": Buffer("sum_buffer_bytes", lambda target: target.sum_buffer_bytes / target.neurons),
    "queues": Buffer("queue_bytes", lambda target: 1),
    "dma_rams": Buffer("dma_bytes", lambda target: target.chunk_beats),
}
