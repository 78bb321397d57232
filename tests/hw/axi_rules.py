"""Watches both of the core's ports in every cycle for what the AXI specification demands of it."""

from collections import deque

from cocotb.triggers import RisingEdge

ADDRESS = ("id", "addr", "len", "size", "burst")
DRIVEN_BY_CORE = {
    "m_axi_ar": ADDRESS,
    "m_axi_aw": ADDRESS,
    "m_axi_w": ("data", "strb", "last"),
    "s_axi_r": ("data", "resp"),
    "s_axi_b": ("resp",),
}


class BusRules:
    def __init__(self, dut, target):
        self.dut, self.target = dut, target
        self.allowed = range(2**32)
        self.waits = dict.fromkeys(DRIVEN_BY_CORE, 0)  # cycles of back-pressure
        self.bytes = {"m_axi_ar": 0, "m_axi_aw": 0}
        self.forget()

    def forget(self):
        self.held = {}
        self.lasts_expected, self.lasts_seen = deque(), deque()
        self.unanswered = 0

    @property
    def quiet(self):
        return not (self.held or self.lasts_expected or self.lasts_seen or self.unanswered)

    def read(self, name):
        return int(getattr(self.dut, name).value)

    async def watch(self):
        was_reset = False
        while True:
            await RisingEdge(self.dut.clk)
            offered = [channel for channel in DRIVEN_BY_CORE if self.read(f"{channel}valid")]
            assert not (was_reset and offered), f"{offered} valid straight after reset"
            if was_reset := self.read("rst"):
                self.forget()
                continue
            assert set(self.held) <= set(offered), f"valid fell before ready: {self.held}"
            for channel in offered:
                self.offer(channel, {name: self.read(channel + name) for name in DRIVEN_BY_CORE[channel]})
            self.unanswered -= self.read("m_axi_bvalid") and self.read("m_axi_bready")
            self.unanswered -= self.read("m_axi_rvalid") and self.read("m_axi_rready") and self.read("m_axi_rlast")

    def offer(self, channel, payload):
        assert self.held.pop(channel, payload) == payload, f"{channel} changed before ready"
        if not self.read(f"{channel}ready"):
            self.held[channel] = payload
            self.waits[channel] += 1
        elif channel == "m_axi_w":
            self.lasts_seen.append(payload["last"])
        elif channel in self.bytes:
            self.burst(channel, payload)
        while self.lasts_expected and self.lasts_seen:
            assert self.lasts_expected.popleft() == self.lasts_seen.popleft(), "wlast disagrees with awlen"

    def burst(self, channel, burst):
        bus_bytes, first, beats = self.target.bus_bytes, burst["addr"], burst["len"] + 1
        last = first + beats * bus_bytes - 1
        assert (burst["burst"], 1 << burst["size"], first % bus_bytes) == (0b01, bus_bytes, 0)
        assert beats <= self.target.burst_beats
        assert first // 4096 == last // 4096, f"{burst} crosses a 4 KB boundary"
        assert first in self.allowed and last in self.allowed, f"{burst} leaves the program's memory"
        self.bytes[channel] += beats * bus_bytes
        self.unanswered += 1
        if channel == "m_axi_aw":
            self.lasts_expected += [0] * (beats - 1) + [1]
