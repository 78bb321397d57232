"""The code of spec.codec: its NumPy form against the letter of its description, and its circuits proved."""

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.codec import Decoder, Encoder
from spikedet.hw.verilog import convert
from spikedet.spec import codec
from spikedet.spec.target import Target
from tests import literal_codec
from tests.hw.prover import Proof

LANES, PROVED_BEATS = 2, 9  # a whole block and part of the next
WATCHED_REGISTERS = {  # by their widths
    "encoder": {
        1: "s1_valid s1_last s2_closes s2_last s2_block s2_flag s3_last done in_values mask_address",
        2: "s1_present flagged",
        4: "beat s1_beat",
        5: "count0 count1 sent",
        12: "header",
        16: "s1_values s2_masks",
    },
    "decoder": {
        1: "awaits_header mask_address s1_flag",
        2: "s2_present s3_present",
        3: "s1_place",
        4: "beat s4_beat count0 count1 last",
        5: "valid received",
        12: "header",
    },
}


@pytest.mark.parametrize("bus_bytes", [4, 8, 64])
@pytest.mark.parametrize("density", [0, 0.02, 0.3, 1])
def test_chunks_are_coded_as_described_and_come_back(bus_bytes, density):
    target, rng = Target(lanes=64, bus_bytes=bus_bytes, dram_bytes_per_cycle=4), np.random.default_rng(0)
    for beats in (1, 13, target.chunk_beats):
        shape = (3, beats, bus_bytes)
        chunks = rng.integers(1, 256, shape, np.uint8) * (rng.random(shape) < density)
        for chunk, slot, (size, _) in zip(chunks, codec.encode(chunks, target), codec.measure(chunks), strict=True):
            np.testing.assert_array_equal(slot[:size], literal_codec.encode(chunk, target.chunk_beats))
            np.testing.assert_array_equal(literal_codec.decode(slot.ravel(), *shape[1:], target.chunk_beats), chunk)
            assert size == {0: 1, 1: len(slot)}.get(density, size)


class RoundTrip(wiring.Component):
    """An encoder that feeds a decoder, with chunks of up to 16 beats."""

    def __init__(self):
        self.target = Target().model_copy(update={"bus_bytes": LANES, "weight_buffer_bytes": 64})
        inputs = {name: In(1) for name in ("clear", "valid", "last", "ready", "expand")}
        outputs = {name: Out(1) for name in ("moving", "decoded_valid", "done")}
        beats = {"data": In(8 * LANES), "coded": Out(8 * LANES), "decoded": Out(8 * LANES)}
        super().__init__({"length": In(4), **beats, **inputs, **outputs})

    def elaborate(self, platform):
        m = Module()
        m.submodules.encoder = encoder = Encoder(self.target)
        m.submodules.decoder = decoder = Decoder(self.target)
        m.d.comb += [
            encoder.clear.eq(self.clear),
            encoder.plain.valid.eq(self.valid),
            encoder.plain.payload.eq(self.data),
            encoder.last.eq(self.last),
            encoder.coded.ready.eq(self.ready),
            self.moving.eq(encoder.coded.valid),
            self.coded.eq(encoder.coded.payload),
            decoder.clear.eq(self.clear),
            decoder.coded.valid.eq(encoder.coded.valid & self.ready),
            decoder.coded.payload.eq(encoder.coded.payload),
            decoder.expand.eq(self.expand),
            decoder.length.eq(self.length),
            self.decoded_valid.eq(decoder.plain.valid),
            self.decoded.eq(decoder.plain.payload),
            self.done.eq(decoder.done),
        ]
        return m


def round_trip():
    """Each probe is a wire of the proof. The words of RAMs are joined into wider ones."""
    probes = {f"decoder_value{lane}": f"decoder.lane{lane}.read_data" for lane in range(LANES)}
    probes["decoder_mask"] = "decoder.masks.read_data"
    wires = ["wire [7:0] decoder_value0, decoder_value1; wire [15:0] decoder_mask;"]
    for unit, registers in WATCHED_REGISTERS.items():
        for bits, name in ((bits, name) for bits, names in registers.items() for name in names.split()):
            probes[f"{unit}_{name}"] = f"{unit}.{name}"
            wires.append(f"wire [{bits - 1}:0] {unit}_{name};")
        for joined, rams, bits, words in (("values", ("lane0", "lane1"), 8, 16), ("masks", ("masks",), 16, 2)):
            each = {f"{unit}_{ram}_{i}": f"{unit}.{ram}.ram.words[{i}]" for ram in rams for i in range(words)}
            probes |= each
            wires.append(f"wire [{bits - 1}:0] {', '.join(each)};")
            wires.append(f"wire [{bits * len(each) - 1}:0] {unit}_{joined} = {{{', '.join(reversed(each))}}};")
    defines = {"BEATS": PROVED_BEATS, "LATENCY": Decoder.LATENCY, "PROBES": " ".join(wires)}
    return Proof("codec.sv", convert(RoundTrip(), "circuit"), defines, probes)


def test_every_chunk_comes_back_whole(tmp_path):
    assert round_trip().holds_forever(tmp_path, depth=1)


def test_an_encoder_that_skips_a_place_is_caught(tmp_path):
    assert round_trip().broken(r"count1 \+ 1'h1", "count1 + 2'h2").has_counterexample(tmp_path, depth=10)
