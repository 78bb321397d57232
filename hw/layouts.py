"""What the units of the core hand to one another."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Shape
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import log2
from spikedet.spec import isa
from spikedet.spec.target import NIBBLE_STEPS, Target

STEPS = 8  # of a byte's spike train


def instruction(fields: tuple[isa.Field, ...]) -> data.StructLayout:
    """Counts keep their stored form here: one less than they mean."""
    return data.StructLayout({field.name: Shape(field.bits, field.signed) for field in fields})


BEGIN = instruction(isa.LAYOUTS[isa.Op.BEGIN])
TRANSFER = instruction(isa.TRANSFER)
COMPUTE = instruction(isa.COMPUTE)
PACE = data.StructLayout({name: COMPUTE[name].shape for name in ("lanewise", "width", "word_beats", "firing_cycles")})


def buffer_address_bits(target: Target) -> int:
    return max(target.spike_address_bits, log2(target.weight_buffer_bytes))


def row_beats(target: Target, transfer: Any) -> Any:
    """The bits of a transfer's `beats` that matter: no row is longer than a buffer."""
    return transfer.beats[: buffer_address_bits(target) - log2(target.bus_bytes)]


def word(target: Target) -> wiring.Signature:
    """One value for each column. Byte i meets line `line + i div ports` of bank `i mod ports`."""
    return wiring.Signature(
        {
            "valid": Out(1),
            "values": Out(STEPS).array(target.columns),
            "line": Out(log2(target.weight_lines)),
            "last": Out(1),  # of its position
        }
    )


def nibbles(word: Any, ports: int) -> tuple[list[Any], list[Any]]:
    """Each port's low nibbles of a word, and each port's high ones."""
    low, high = (
        [Cat(value.word_select(half, NIBBLE_STEPS) for value in word.values[port::ports]) for port in range(ports)]
        for half in range(2)
    )
    return low, high


def beat(target: Target) -> wiring.Signature:
    """One cycle's work for the array. Each port that sends adds line `line + offset` of its bank to the columns that
    it does not mask, shifted by its step and by a nibble more if `high`. Offsets and masks are 0 unless `valid`.
    """
    return wiring.Signature(
        {
            "valid": Out(1),
            "line": Out(log2(target.weight_lines)),
            "high": Out(1),
            "sends": Out(1).array(target.ports),
            "offsets": Out(log2(target.columns // target.ports)).array(target.ports),
            "steps": Out(range(NIBBLE_STEPS)).array(target.ports),
            "masks": Out(target.columns).array(target.ports),
            "last": Out(1),  # a position ends, with this beat or after it
        }
    )


def accumulates(target: Target) -> range:
    """Of one cycle. A lanewise word's are all counted at once."""
    return range(STEPS * target.columns + 1)


def _beat_write(target: Target, address_bits: int) -> wiring.Signature:
    """One bus beat for a RAM, whose address counts beats."""
    return wiring.Signature({"valid": Out(1), "address": Out(address_bits), "data": Out(8 * target.bus_bytes)})


def weight_write(target: Target) -> wiring.Signature:
    """A line of the weight buffer is bank 0's row, then bank 1's, and so on."""
    return _beat_write(target, log2(target.weight_buffer_bytes // target.bus_bytes))


def instruction_write(target: Target) -> wiring.Signature:
    return _beat_write(target, log2(target.chunk_beats))


def beat_write(target: Target) -> wiring.Signature:
    """The DMA's way into the spike buffer."""
    return _beat_write(target, target.spike_address_bits - log2(target.bus_bytes))


def beat_read(target: Target) -> wiring.Signature:
    """The DMA's way out of the spike buffer. `data` follows STORE_LATENCY cycles after `enable`."""
    address_bits = target.spike_address_bits - log2(target.bus_bytes)
    return wiring.Signature({"enable": Out(1), "address": Out(address_bits), "data": In(8 * target.bus_bytes)})


def byte_span(target: Target) -> wiring.Signature:
    """Bytes `first` up to `stop` of the word that starts at any byte of the spike buffer. An empty span is idle."""
    return wiring.Signature(
        {
            "address": Out(target.spike_address_bits),
            "first": Out(range(target.columns + 1)),
            "stop": Out(range(target.columns + 1)),
        }
    )


def spike_write(target: Target, width: int) -> wiring.Signature:
    return wiring.Signature(
        {
            "address": Out(target.spike_address_bits),
            "count": Out(range(width + 1)),
            "values": Out(8).array(width),
        }
    )
