"""The SDRAM, shared between the core's AXI4 port and the serial link."""

from __future__ import annotations

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi
from spikedet.hw.board import sdram
from spikedet.hw.board.sdram import BEAT_BYTES, Sdram
from spikedet.hw.pipeline import log2
from spikedet.spec.board import SdramChip

CORE, LINK = 0, 1  # tags

# One beat at a time: `start` is a pulse, and the other outputs stand until `done`, which comes with `read_data`.
WORD_PORT = wiring.Signature(
    {
        "start": Out(1),
        "write": Out(1),
        "address": Out(axi.ADDRESS_BITS - log2(BEAT_BYTES)),
        "write_data": Out(8 * BEAT_BYTES),
        "done": In(1),
        "read_data": In(8 * BEAT_BYTES),
    }
)


class Memory(wiring.Component):
    """`core` serves our core, not any manager: that never offers AR and AW together, is always ready for R and B, and
    keeps each burst within an aligned block of `sdram.MAX_BEATS`. It goes before the link.
    """

    def __init__(self, chip: SdramChip, clock_mhz: float) -> None:
        self.controller = Sdram(chip, clock_mhz)
        super().__init__(
            {
                "core": In(axi.memory_bus(BEAT_BYTES)),
                "link": In(WORD_PORT),
                "pins": Out(sdram.pins(chip)),
                "awake": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.controller = controller = self.controller
        wiring.connect(m, controller.pins, wiring.flipped(self.pins))
        core, link, requests, writes = self.core, self.link, controller.requests, controller.writes

        link_waits = Signal()
        core_asks = core.arvalid | core.awvalid
        with m.If(~requests.valid):
            core_address = Mux(core.awvalid, core.awaddr, core.araddr)[log2(BEAT_BYTES) :]
            m.d.sync += [
                requests.valid.eq(core_asks | link_waits),
                requests.payload.address.eq(Mux(core_asks, core_address, link.address)),
                requests.payload.beats_less_one.eq(Mux(core_asks, Mux(core.awvalid, core.awlen, core.arlen), 0)),
                requests.payload.write.eq(Mux(core_asks, core.awvalid, link.write)),
                requests.payload.tag.eq(Mux(core_asks, CORE, LINK)),
                link_waits.eq(link_waits & core_asks),
            ]
        with m.Elif(requests.ready):
            m.d.sync += requests.valid.eq(0)
        with m.If(link.start):
            m.d.sync += link_waits.eq(1)

        from_link = controller.write_tag == LINK
        m.d.comb += [
            self.awake.eq(controller.awake),
            core.arready.eq(~requests.valid),
            core.awready.eq(~requests.valid),
            writes.valid.eq(from_link | core.wvalid),
            writes.payload.data.eq(Mux(from_link, link.write_data, core.wdata)),
            writes.payload.strobes.eq(Mux(from_link, -1, core.wstrb)),
            core.wready.eq(writes.ready & ~from_link),
            core.bvalid.eq(controller.written[CORE]),
            core.rvalid.eq(controller.read_valid[CORE]),
            core.rdata.eq(controller.read_data),
            core.rlast.eq(controller.read_last),
            link.done.eq(controller.written[LINK] | controller.read_valid[LINK]),
            link.read_data.eq(controller.read_data),
        ]
        return m
