"""The processing element: spikes in, sums of shifted weights out, with no multiplier."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.dispatcher import Dispatcher, pick_latency
from spikedet.hw.pipeline import count_ones, delay_with_reset, log2, select, total
from spikedet.hw.router import Router, router_latency
from spikedet.hw.stage import Stage, latency
from spikedet.hw.tile import EMPTY_SUM, Tile, tile_latency
from spikedet.spec.target import Target


def peek_latency(target: Target) -> int:
    return router_latency(target) + 1


def finish_latency(target: Target) -> int:
    """Returns the cycles from a dense position's `ending` to its `drain.finishing`."""
    return pick_latency(target) + router_latency(target) + tile_latency(target)


def drain_latency(target: Target) -> int:
    """Returns the cycles from asking for a chunk to its sums."""
    return latency(target, registers=2, cuts=1)


class ProcessingElement(wiring.Component):
    """A dispatcher, a router, and a tile for each port.

    `places`, `word` and `ending` are the dispatcher's, and `start` and `peek` the router's. A line that is peeked at
    shows on `line` after `peek_latency` cycles. `accumulates` adds up to the array's additions.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "weights": In(layouts.weight_write(target)),
                "op": In(layouts.PACE),
                "start": In(1),
                "peek": In(1),
                "line": Out(8 * target.lanes),
                "places": In(layouts.PLACES),
                "word": In(layouts.word(target)),
                "ending": Out(1),
                "drain": In(layouts.drain(target)),
                "accumulates": Out(range(target.lanes + 1)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target, weights = self.target, self.weights
        m.submodules.dispatcher = dispatcher = Dispatcher(target)
        m.submodules.router = router = Router(target)
        wiring.connect(m, wiring.flipped(self.places), dispatcher.places)
        wiring.connect(m, wiring.flipped(self.word), dispatcher.word, router.word)
        for pick, routed in zip(dispatcher.picks, router.picks, strict=True):
            wiring.connect(m, pick, routed)
        m.d.comb += [
            dispatcher.op.eq(self.op),
            router.op.eq(self.op),
            router.start.eq(self.start),
            router.peek.eq(self.peek),
            router.last_picks.eq(dispatcher.last),
            self.ending.eq(dispatcher.ending),
            self.drain.finishing.eq(delay_with_reset(m, router.last, "finishing", cycles=tile_latency(target))),
        ]

        write = Stage.first(m, "load", target, weights.valid).cut("written", address=weights.address, data=weights.data)
        tiles = [Tile(target, index) for index in range(target.ports)]
        for index, (tile, beat) in enumerate(zip(tiles, router.beats, strict=True)):
            m.submodules[f"tile{index}"] = tile
            wiring.connect(m, beat, tile.beat)
            m.d.comb += [getattr(tile.weights, name).eq(getattr(write, name)) for name in ("valid", "address", "data")]
        m.d.comb += self.line.eq(Cat(tile.row for tile in tiles))
        self._drain(m, tiles)

        sent = Stage.first(m, "tally", target, Cat(tile.beat.valid for tile in tiles).any())
        counted = sent.cut("counted", lanes=[Mux(tile.beat.valid, count_ones(tile.beat.lanes), 0) for tile in tiles])
        summed = counted.then("summed", lanes=total(counted.lanes))
        m.d.comb += self.accumulates.eq(Mux(summed.valid, summed.lanes, 0))
        return m

    def _drain(self, m: Module, tiles: Sequence[Tile]) -> None:
        """Adds up the tiles that worked on the same outputs, each for another port."""
        target, drain, bits = self.target, self.drain, self.target.pass_sum_bits
        part_bits = log2(target.columns // target.neurons)
        block = drain.chunk[part_bits:]
        chosen = [
            select(self.op.port_bits, [block == index // ports for ports in layouts.shapes(target)])
            for index in range(len(tiles))
        ]
        asked = Stage.first(m, "drain", target, drain.valid).then("asked", chosen=chosen, part=drain.chunk[:part_bits])
        empty = select(self.op.port_bits, [Const(-EMPTY_SUM * ports, bits) for ports in layouts.shapes(target)])
        pairs = []
        for neuron in range(target.neurons):
            lanes = [select(asked.part, tile.sums[neuron :: target.neurons]) for tile in tiles]
            shares = [Mux(chosen, lane, 0)[:bits] for chosen, lane in zip(asked.chosen, lanes, strict=True)]
            groups = [shares[first : first + 2] for first in range(0, len(shares), 2)]
            pairs.append([total(group)[:bits] for group in [[*groups[0], empty], *groups[1:]]])
        paired = asked.cut("paired", pairs=pairs)
        summed = paired.then("summed", sums=[total(each)[:bits] for each in paired.pairs])
        assert summed.cycle == drain_latency(target)
        m.d.comb += Cat(drain.sums).eq(Cat(summed.sums))
