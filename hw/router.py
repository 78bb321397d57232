"""Gives the array its shape: it tells each tile which port's spikes to add, and from which line of weights."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import delay_with_reset, folds, log2, select, split, thermometer_mask, wire
from spikedet.hw.stage import Stage, latency
from spikedet.spec.passes import SLICES
from spikedet.spec.target import Target


def router_latency(target: Target) -> int:
    return latency(target, registers=1, cuts=1)


class Router(wiring.Component):
    """With P ports, tile t listens to port t mod P and computes the outputs of block t div P.

    A dense pass takes its beats from `picks`. A lanewise one takes them from `word`: each port adds one step of every
    output's own value. `start` comes a cycle or more after `op` is set and clears the tiles. Each cycle of `peek` then
    fetches the block's next line in all of them, and the weights follow the last of those lines.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "op": In(layouts.PACE),
                "start": In(1),
                "peek": In(1),
                "word": In(layouts.word(target)),
                "picks": In(layouts.pick(target)).array(SLICES),
                "last_picks": In(1),
                "beats": Out(layouts.beat(target)).array(target.ports),
                "last": Out(1),  # with the beats that end a position
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target, op, word = self.target, self.op, self.word
        lanewise = wire(m, word.valid & op.lanewise, "lanewise")
        last = wire(m, self.last_picks | lanewise & word.last, "ending")
        m.d.comb += self.last.eq(delay_with_reset(m, last, "ended", cycles=router_latency(target)))
        next_line = Signal.like(self.beats[0].line, reset_less=True)
        with m.If(self.start):
            m.d.sync += next_line.eq(op.weights)
        with m.Elif(self.peek):
            m.d.sync += next_line.eq(next_line + 1)
        # A beat that peeks needs the count as it was in its own cycle. Later beats find it standing still.
        base = Stage.first(m, "base", target, self.peek).cut("peeked", line=next_line)

        by_shape, values = self._ports(m), self._lanewise_values(m)
        for index, (beat, lanes) in enumerate(zip(self.beats, self._lanes_in_use(m), strict=True)):
            spike = Signal.like(by_shape[0][0], name=f"spike{index}")
            m.d.comb += spike.eq(select(op.port_bits, [ports[index % len(ports)].as_value() for ports in by_shape]))
            block, port = divmod(index, target.lanewise_ports)
            step = Cat(Const(port, log2(target.lanewise_ports)), word.beat)[: len(beat.step)]
            own = Cat(select(step, list(value)) for value in values[block * target.columns :][: target.columns])
            working = lanes[0] & (spike.valid | lanewise | last)
            chosen = Stage.first(m, f"tile{index}", target, working | self.start | self.peek).cut(
                "chosen",
                lanes=lanes & Mux(lanewise, own, spike.valid.replicate(target.columns)),
                step=Mux(lanewise, step, spike.step),
                row=Mux(lanewise, word.index, spike.row),
                fetch=self.peek | spike.fresh | lanewise & (word.beat == 0),
                last=last | self.start,
            )
            packed = op.packed_weights & ~base.valid
            line = Mux(base.valid, base.line, next_line + (chosen.row >> op.packed_weights))
            sent = chosen.then("sent", line=line[: len(beat.line)], packed=packed, half=chosen.row[0])
            assert sent.cycle == router_latency(target)
            m.d.comb += [beat.valid.eq(sent.valid), beat.fetch.eq(sent.valid & sent.fetch)]
            for name in ("lanes", "step", "line", "packed", "half", "last"):
                m.d.comb += getattr(beat, name).eq(getattr(sent, name))
        return m

    def _lanes_in_use(self, m: Module) -> list[Value]:
        """Returns a mask for each tile, which stands long before the first spike."""
        target = self.target
        # The width is stored less one, so the first output is always in use.
        outputs = Cat(1, thermometer_mask(self.op.width[: log2(target.lanes)], target.lanes - 1))
        counted = Stage.first(m, "width", target, self.start).cut("counted", blocks=split(outputs, target.columns))
        masks = [
            select(self.op.port_bits, [counted.blocks[index // ports] for ports in layouts.shapes(target)])
            for index in range(target.ports)
        ]
        return list(counted.then("in_use", lanes=masks).lanes)

    def _ports(self, m: Module) -> list[list[data.View]]:
        """Returns, for each shape, the spike that each port sends. A port's rows are its slices' bytes in order."""
        octet_bits = len(self.picks[0].octet)
        numbered = data.StructLayout({"valid": 1, "fresh": 1, "step": 3, "high": 1, "byte": log2(SLICES) + octet_bits})
        spike = data.StructLayout({"valid": 1, "fresh": 1, "step": 3, "row": log2(SLICES) + octet_bits + 1})
        picks = [
            Mux(pick.valid, Cat(1, pick.fresh, pick.step, pick.high, Const(index, log2(SLICES)), pick.octet), 0)
            for index, pick in enumerate(self.picks)
        ]

        def as_spike(pick: data.View, ports: int) -> data.View:
            byte = pick.byte[log2(ports) :]
            sent = Signal(spike, name=f"port_of{ports}")
            row = Mux(self.op.packed_source, Cat(pick.high, byte), byte)
            m.d.comb += sent.eq(Cat(pick.valid, pick.fresh, pick.step, row))
            return sent

        picks = [wire(m, pick, f"pick{index}") for index, pick in enumerate(picks)]
        by_shape = folds(picks, lambda first, second: wire(m, first | second, "either"), self.target.ports)
        return [[as_spike(numbered(pick), len(ports)) for pick in ports] for ports in by_shape]

    def _lanewise_values(self, m: Module) -> Sequence[Value]:
        """Returns each output's value. They stay zero in a dense pass, so that nothing after them switches."""
        stored = wire(m, Mux(self.op.lanewise, self.word.data, 0), "lanewise_word")
        return [wire(m, value, "value") for value in layouts.unpacked(stored, self.op.packed_source)]
