"""The two circuits for the code in spec.codec. Each handles one plain beat in a cycle, whatever the data."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from spikedet.hw.ram import Ram
from spikedet.spec import codec
from spikedet.spec.codec import BLOCK_BEATS
from spikedet.spec.target import Target

BLOCK_BITS = exact_log2(BLOCK_BEATS)


def header_layout(target: Target) -> data.StructLayout:
    bits = codec.count_bits(target)
    return data.StructLayout({"following": bits, "values": bits, "flags": target.chunk_beats // BLOCK_BEATS})


def beat_stream(target: Target, *, always_ready: bool = False) -> stream.Signature:
    return stream.Signature(8 * target.bus_bytes, always_ready=always_ready)


def _rotate(lanes: Sequence[Value], amount: Value, direction: int) -> list[Value]:
    """Moves item i to place i + direction · amount."""
    count, result = len(lanes), list(lanes)
    for power, bit in enumerate(amount[: exact_log2(count)]):
        result = [Mux(bit, result[(i - (direction << power)) % count], result[i]) for i in range(count)]
    return result


def _rams(m: Module, target: Target) -> tuple[list[Ram], Ram]:
    """Adds a RAM for the values of each lane, and one for the masks."""
    bits = exact_log2(target.chunk_beats)
    lanes = [Ram(8, bits) for _ in range(target.bus_bytes)]
    for index, ram in enumerate(lanes):
        m.submodules[f"lane{index}"] = ram
    m.submodules.masks = masks = Ram(8 * target.bus_bytes, bits - BLOCK_BITS)
    return lanes, masks


class Encoder(wiring.Component):
    """Takes a chunk on `plain` after `clear`, with `last` on its final beat.

    `done` is high for a cycle once `header` stands. The chunk's slot then comes out of `coded`, header first.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "clear": In(1),
                "plain": In(beat_stream(target, always_ready=True)),
                "last": In(1),
                "done": Out(1),
                "header": Out(header_layout(target)),
                "coded": Out(beat_stream(target)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, masks = _rams(m, self.target)
        counts = [Signal.like(self.header.values, name=f"count{i}", reset_less=True) for i in range(len(lanes))]
        self._compress(m, lanes, masks, counts)
        self._send(m, lanes, masks, counts)
        return m

    def _compress(self, m: Module, lanes: list[Ram], masks: Ram, counts: list[Signal]) -> None:
        header, plain = self.header, self.plain
        beat = Signal(range(self.target.chunk_beats), reset_less=True)
        s1_valid = Signal()
        s1_last = Signal(reset_less=True)
        s1_beat = Signal.like(beat, reset_less=True)
        s1_values = Signal(8 * len(lanes), reset_less=True)
        s1_present = Signal(len(lanes), reset_less=True)
        values = [plain.payload.word_select(i, 8) for i in range(len(lanes))]
        m.d.sync += s1_valid.eq(plain.valid)
        with m.If(plain.valid):
            m.d.sync += [
                beat.eq(beat + 1),
                s1_beat.eq(beat),
                s1_last.eq(self.last),
                s1_values.eq(Cat(_rotate(values, beat[BLOCK_BITS:], 1))),
                s1_present.eq(Cat(_rotate([value.any() for value in values], beat[BLOCK_BITS:], 1))),
            ]

        for index, (ram, count) in enumerate(zip(lanes, counts, strict=True)):
            m.d.comb += [
                ram.write_enable.eq(s1_valid & s1_present[index]),
                ram.write_address.eq(count),
                ram.write_data.eq(s1_values.word_select(index, 8)),
            ]
            with m.If(ram.write_enable):
                m.d.sync += count.eq(count + 1)
        fullest = Signal(len(lanes))
        m.d.comb += fullest.eq(Cat(count == header.values for count in counts))
        with m.If(s1_valid & (fullest & s1_present).any()):
            m.d.sync += header.values.eq(header.values + 1)

        s2_closes = Signal()
        s2_last = Signal()
        s3_last = Signal()
        s2_block = Signal(len(beat) - BLOCK_BITS, reset_less=True)
        s2_flag = Signal(reset_less=True)
        s2_masks = Signal(8 * len(lanes), reset_less=True)
        place = s1_beat[:BLOCK_BITS]
        m.d.sync += [s2_closes.eq(s1_valid & (s1_last | place.all())), s2_last.eq(s1_valid & s1_last)]
        with m.If(s1_valid):
            marks = Cat(Cat(present & (place == bit) for bit in range(BLOCK_BEATS)) for present in s1_present)
            m.d.sync += [
                s2_masks.eq(Mux(place.any(), s2_masks, 0) | marks),
                s2_flag.eq(place.any() & s2_flag | s1_present.any()),
                s2_block.eq(s1_beat[BLOCK_BITS:]),
            ]

        flagged = Signal(range(len(header.flags) + 1), reset_less=True)
        m.d.comb += [
            masks.write_enable.eq(s2_closes & s2_flag),
            masks.write_address.eq(flagged),
            masks.write_data.eq(s2_masks),
        ]
        with m.If(masks.write_enable):
            m.d.sync += [flagged.eq(flagged + 1), header.flags.eq(header.flags | 1 << s2_block)]
        m.d.sync += [s3_last.eq(s2_last), self.done.eq(s3_last)]
        with m.If(s3_last):
            m.d.sync += header.following.eq(header.values + flagged)
        with m.If(self.clear):
            m.d.sync += [each.eq(0) for each in (beat, flagged, header.values, header.flags, *counts)]

    def _send(self, m: Module, lanes: list[Ram], masks: Ram, counts: list[Signal]) -> None:
        """The RAMs' own output registers hold a beat until it is taken."""
        header, coded = self.header, self.coded
        sent = Signal.like(header.following, reset_less=True)
        mask_address = Signal.like(masks.read_address, reset_less=True)
        in_values, is_header, is_mask = (
            Signal(name=name, reset_less=True) for name in ("in_values", "is_header", "is_mask")
        )
        filled = Signal(len(lanes), reset_less=True)  # the lanes that have a value in this beat
        taken = Signal()
        more = Signal()
        value_next = Signal()
        unspent = Signal(len(lanes))
        m.d.comb += [
            taken.eq(coded.valid & coded.ready),
            more.eq(sent != header.following),
            value_next.eq(in_values & (sent != header.values)),
            unspent.eq(Cat(sent < count for count in counts)),
            masks.read_enable.eq(taken & more & ~value_next),
            masks.read_address.eq(mask_address),
        ]
        for ram, has_value in zip(lanes, unspent, strict=True):
            m.d.comb += [ram.read_enable.eq(taken & has_value), ram.read_address.eq(sent)]
        with m.If(self.done):
            m.d.sync += [coded.valid.eq(1), in_values.eq(1), is_header.eq(1)]
            m.d.sync += [each.eq(0) for each in (sent, mask_address, is_mask, filled)]
        with m.Elif(taken):
            m.d.sync += [
                coded.valid.eq(more),
                sent.eq(sent + 1),
                mask_address.eq(mask_address + ~value_next),
                in_values.eq(value_next),
                is_header.eq(0),
                is_mask.eq(~value_next),
                filled.eq(unspent),
            ]
        values = Cat(Mux(has_value, ram.read_data, 0) for ram, has_value in zip(lanes, filled, strict=True))
        m.d.comb += coded.payload.eq(Mux(is_mask, masks.read_data, values | Mux(is_header, header.as_value(), 0)))


class Decoder(wiring.Component):
    """Takes a slot on `coded` after `clear`, header first. `expand` then sends a chunk of `length` + 1 beats out of
    `plain`, from LATENCY cycles later, and `done` comes with the last of them.
    """

    LATENCY = 5

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "clear": In(1),
                "coded": In(beat_stream(target, always_ready=True)),
                "header": Out(header_layout(target)),
                "expand": In(1),
                "length": In(range(target.chunk_beats)),
                "plain": Out(beat_stream(target, always_ready=True)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, masks = _rams(m, self.target)
        mask_address = Signal.like(masks.read_address, reset_less=True)
        self._receive(m, lanes, masks, mask_address)
        self._expand(m, lanes, masks, mask_address)
        return m

    def _receive(self, m: Module, lanes: list[Ram], masks: Ram, mask_address: Signal) -> None:
        header, coded = self.header, self.coded
        awaits_header = Signal(reset_less=True)
        in_values = Signal()
        received = Signal.like(header.values, reset_less=True)
        m.d.comb += [
            in_values.eq(received != header.values),
            masks.write_enable.eq(coded.valid & ~awaits_header & ~in_values),
            masks.write_address.eq(mask_address),
            masks.write_data.eq(coded.payload),
        ]
        for index, ram in enumerate(lanes):
            m.d.comb += [
                ram.write_enable.eq(coded.valid & ~awaits_header & in_values),
                ram.write_address.eq(received),
                ram.write_data.eq(coded.payload.word_select(index, 8)),
            ]
        with m.If(self.clear):
            m.d.sync += [awaits_header.eq(1), received.eq(0), mask_address.eq(0)]
        with m.Elif(coded.valid):
            with m.If(awaits_header):
                m.d.sync += [awaits_header.eq(0), header.eq(coded.payload)]
            with m.Elif(in_values):
                m.d.sync += received.eq(received + 1)
            with m.Else():
                m.d.sync += mask_address.eq(mask_address + 1)

    def _expand(self, m: Module, lanes: list[Ram], masks: Ram, mask_address: Signal) -> None:
        valid = Signal(self.LATENCY)  # bit s is for stage s, and so on
        last = Signal(self.LATENCY - 1, reset_less=True)
        beat = Signal.like(self.length, reset_less=True)
        counts = [Signal.like(beat, name=f"count{i}", reset_less=True) for i in range(len(lanes))]
        ends = beat == self.length
        m.d.sync += valid.eq(Cat(self.expand | valid[0] & ~ends, valid))
        with m.If(valid.any()):
            m.d.sync += last.eq(Cat(ends, last))

        s1_flag = Signal(reset_less=True)
        s1_place = Signal(BLOCK_BITS, reset_less=True)
        flag = self.header.flags.bit_select(beat[BLOCK_BITS:], 1)
        m.d.comb += [
            masks.read_enable.eq(valid[0] & flag & ~beat[:BLOCK_BITS].any()),
            masks.read_address.eq(mask_address),
        ]
        with m.If(masks.read_enable):
            m.d.sync += mask_address.eq(mask_address + 1)
        with m.If(valid[0]):
            m.d.sync += [beat.eq(beat + 1), s1_flag.eq(flag), s1_place.eq(beat)]

        s2_present, s3_present = (Signal(len(lanes), name=f"s{s}_present", reset_less=True) for s in (2, 3))
        with m.If(valid[1]):
            marks = Cat(masks.read_data.word_select(i, 8).bit_select(s1_place, 1) for i in range(len(lanes)))
            m.d.sync += s2_present.eq(Mux(s1_flag, marks, 0))
        for ram, count, present in zip(lanes, counts, s2_present, strict=True):
            m.d.comb += [ram.read_enable.eq(valid[2] & present), ram.read_address.eq(count)]
            with m.If(ram.read_enable):
                m.d.sync += count.eq(count + 1)
        with m.If(valid[2]):
            m.d.sync += s3_present.eq(s2_present)

        s4_values = Signal(8 * len(lanes), reset_less=True)
        s4_beat = Signal.like(beat, reset_less=True)
        with m.If(valid[3]):
            m.d.sync += s4_values.eq(Cat(Mux(p, ram.read_data, 0) for ram, p in zip(lanes, s3_present, strict=True)))
        with m.If(valid[4]):
            m.d.sync += s4_beat.eq(s4_beat + 1)
        values = [s4_values.word_select(i, 8) for i in range(len(lanes))]
        m.d.comb += [
            self.plain.valid.eq(valid[4]),
            self.plain.payload.eq(Cat(_rotate(values, s4_beat[BLOCK_BITS:], -1))),
            self.done.eq(valid[4] & last[3]),
        ]
        with m.If(self.expand):
            m.d.sync += [each.eq(0) for each in (beat, s4_beat, mask_address, *counts)]
