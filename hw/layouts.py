"""What the units of the core hand to one another."""

from __future__ import annotations

from amaranth import Mux, Shape, Value, signed, unsigned
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi
from spikedet.hw.pipeline import log2, split
from spikedet.spec import codec, isa
from spikedet.spec.network import MAX_LEFT_SHIFT, MAX_RIGHT_SHIFT
from spikedet.spec.passes import PACKED_STEPS, SLICES, octet_bits
from spikedet.spec.registers import Status
from spikedet.spec.target import PAGE_BYTES, Target

STEPS = 8  # of a byte's spike train


def instruction(fields: tuple[isa.Field, ...]) -> data.StructLayout:
    """Counts keep their stored form here: one less than they mean."""
    return data.StructLayout({field.name: Shape(field.bits, field.signed) for field in fields})


BEGIN = instruction(isa.LAYOUTS[isa.Op.BEGIN])
TRANSFER = instruction(isa.TRANSFER)
COMPUTE = instruction(isa.COMPUTE)
PACE_FIELDS = ("lanewise", "port_bits", "packed_source", "packed_weights", "width", "least_cycles", "weights")
PACE = data.StructLayout({name: COMPUTE[name].shape for name in PACE_FIELDS})  # all that the PE knows of a COMPUTE
PLACES = wiring.Signature({"reserve": Out(1), "room": In(1)})  # in the dispatcher's queues, for words on their way


class Destination(enum.Enum):
    """Where a transfer writes."""

    INSTRUCTIONS = 0
    WEIGHTS = 1
    SPIKES = 2
    MEMORY = 3


PAGE_BITS = log2(PAGE_BYTES)
PAGE_NUMBER = unsigned(axi.ADDRESS_BITS - PAGE_BITS)
PAGES = data.StructLayout({"base": PAGE_NUMBER, "inputs": PAGE_NUMBER, "outputs": PAGE_NUMBER})

RUN = wiring.Signature({"start": Out(1), "abort": Out(1), "pages": Out(PAGES), "status": In(Status)})

# The DMA copies the first three at `start`. `page` takes the place of the upper bits of the transfer's address.
DMA_COMMAND = wiring.Signature(
    {
        "transfer": Out(TRANSFER),
        "page": Out(PAGE_NUMBER),
        "destination": Out(Destination),
        "start": Out(1),
        "done": In(1),
        "error": In(1),
        "timeout": In(1),
    }
)


def row_bits(target: Target) -> int:
    """Returns the bits that count a row's beats. No row is longer than a buffer, or than a chunk's slot."""
    buffer_bits = max(target.spike_address_bits, log2(target.weight_buffer_bytes))
    return max(buffer_bits - log2(target.bus_bytes), codec.count_bits(target))


def shapes(target: Target) -> list[int]:
    """Returns the ports for each value of a COMPUTE's `port_bits`."""
    return [1 << shape for shape in range(log2(target.ports) + 1)]


def unpacked(stored: Value, packed: Value) -> list[Value]:
    """Returns as many values as there are bytes. Packed values come from the first half of the bytes."""
    return [Mux(packed, *pair) for pair in zip(split(stored, PACKED_STEPS), split(stored, STEPS), strict=False)]


def word(target: Target) -> wiring.Signature:
    """Consecutive bytes of a run, with zeros after its end."""
    return wiring.Signature(
        {
            "valid": Out(1),
            "data": Out(8 * target.word_bytes),
            "index": Out(max(octet_bits(target), log2(target.weight_lines))),  # of its first octet; lanewise, its line
            "turn": Out(range(SLICES)),  # the slice of its first byte
            "beat": Out(range(STEPS)),  # lanewise only: how many cycles it has already been shown for
            "last": Out(1),  # of its position
        }
    )


def pick(target: Target) -> wiring.Signature:
    """One spike of one slice."""
    return wiring.Signature(
        {
            "valid": Out(1),
            "octet": Out(octet_bits(target)),
            "high": Out(1),  # it belongs to the second value of a packed byte
            "step": Out(range(STEPS)),
            "fresh": Out(1),  # the first spike of its value, so its weights have yet to be read
        }
    )


def beat(target: Target) -> wiring.Signature:
    """One cycle's work for a tile: the `lanes` add their weights, shifted by `step`."""
    return wiring.Signature(
        {
            "valid": Out(1),
            "lanes": Out(target.columns),
            "step": Out(range(STEPS)),
            "fetch": Out(1),  # read `line`, and do not use the weights of the beat before
            "line": Out(log2(target.weight_lines)),
            "packed": Out(1),  # the weights have four bits, and take only this `half` of the line
            "half": Out(1),
            "last": Out(1),  # of a position
        }
    )


def drain(target: Target) -> wiring.Signature:
    """How the neuron bank takes a position's sums. It may ask for them from `finishing` up to the next one."""
    return wiring.Signature(
        {
            "finishing": In(1),
            "valid": Out(1),
            "chunk": Out(range(target.lanes // target.neurons)),
            "sums": In(signed(target.pass_sum_bits)).array(target.neurons),
        }
    )


def header(target: Target) -> data.StructLayout:
    """What the neuron bank keeps of an output's `isa.HEADER`."""
    left, right = range(MAX_LEFT_SHIFT + 1), range(MAX_RIGHT_SHIFT + 1)
    return data.StructLayout({"bias": target.accumulator_bits, "left": left, "right": right, "shortcut": left})


def accumulates(target: Target) -> range:
    """Returns the range of one cycle's accumulates, in the array and for the spikes of a shortcut."""
    return range(target.lanes + STEPS * target.neurons + 1)


def _beat_write(target: Target, address_bits: int) -> wiring.Signature:
    """One bus beat for a RAM, whose address counts beats."""
    return wiring.Signature({"valid": Out(1), "address": Out(address_bits), "data": Out(8 * target.bus_bytes)})


def weight_write(target: Target) -> wiring.Signature:
    """A line of the weight buffer is tile 0's row, then tile 1's, and so on."""
    return _beat_write(target, log2(target.weight_buffer_bytes // target.bus_bytes))


def instruction_write(target: Target) -> wiring.Signature:
    return _beat_write(target, log2(target.chunk_beats))


def beat_write(target: Target) -> wiring.Signature:
    """The DMA's way into the spike buffer."""
    return _beat_write(target, target.spike_address_bits - log2(target.bus_bytes))


def beat_read(target: Target) -> wiring.Signature:
    """The DMA's way out of the spike buffer. `data` follows `store_latency` cycles after `enable`."""
    address_bits = target.spike_address_bits - log2(target.bus_bytes)
    return wiring.Signature({"enable": Out(1), "address": Out(address_bits), "data": In(8 * target.bus_bytes)})


def byte_span(target: Target) -> wiring.Signature:
    """Bytes `first` up to `stop` of the word that starts at any byte of the spike buffer."""
    return wiring.Signature(
        {
            "valid": Out(1),
            "address": Out(target.spike_address_bits),
            "first": Out(range(target.word_bytes + 1)),
            "stop": Out(range(target.word_bytes + 1)),
        }
    )


def fired(target: Target) -> wiring.Signature:
    """One byte of each of the first `count` neurons' values."""
    return wiring.Signature({"count": Out(range(target.neurons + 1)), "values": Out(8).array(target.neurons)})


def spike_write(target: Target) -> wiring.Signature:
    """The first `count` bytes of `data`, for any address of the spike buffer."""
    return wiring.Signature(
        {
            "address": Out(target.spike_address_bits),
            "count": Out(range(target.neurons + 1)),
            "data": Out(8 * target.neurons),
        }
    )
