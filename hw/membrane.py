"""Resets and leaks the membranes of LIF neurons, on their way back to the sum buffer."""

from __future__ import annotations

from amaranth import Cat, Module, Mux, Signal, Value, signed

from spikedet.hw.pipeline import select
from spikedet.hw.stage import Stage
from spikedet.spec.lif import LEAK_BITS, MAX_SPIKES, THRESHOLD_BIT, Reset
from spikedet.spec.target import Target


def keep_membranes(m: Module, target: Target, joined: Stage, reset: Value, leak: Value, ceiling: Value) -> Stage:
    """Returns the stage whose `membranes` are what `spec.lif` keeps of the `totals`, once a chunk's last beat `closes`.

    The leak follows Horner's rule: each beat adds the membrane if its bit of `leak` is set, and halves the result.
    """
    keeps, hard, most = reset != Reset.NONE, reset == Reset.ZERO, ceiling[: MAX_SPIKES.bit_length()]
    carried = {name: getattr(joined, name) for name in ("opens", "closes")}
    adds = select(joined.step, list(leak[:LEAK_BITS]))
    entering = Stage.first(m, "membranes", target, joined.valid & keeps, adds=adds, **carried)

    def after_reset(total: Value) -> Value:
        total = Mux(keeps, total, 0)  # Other passes then switch nothing here.
        whole, negative = total[THRESHOLD_BIT:], total[-1]
        left = Mux(negative, whole, Mux(whole > most, whole - most, 0))
        fired = ~negative & whole.any()
        return Mux(hard & fired, 0, Cat(total[:THRESHOLD_BIT], left[: len(whole)])).as_signed()

    taken = entering.cut("reset", membranes=[after_reset(total) for total in joined.totals])
    so_far = [Signal(signed(target.accumulator_bits), name=f"leaking{n}") for n in range(target.neurons)]
    halved = [
        Mux(taken.opens, 0, earlier) + Mux(taken.adds, membrane, 0) >> 1
        for earlier, membrane in zip(so_far, taken.membranes, strict=True)
    ]
    results = [
        Mux(leak.any(), half, membrane)[: target.accumulator_bits]
        for half, membrane in zip(halved, taken.membranes, strict=True)
    ]
    leaked = taken.then("leaked", membranes=results)
    m.d.comb += Cat(so_far).eq(Cat(leaked.membranes))
    return leaked
