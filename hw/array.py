"""The PE's arithmetic: each column shifts a weight for each port, and adds them all to its sum."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import add, delay_or_zero, delay_with_reset, register, wire
from spikedet.spec.target import NIBBLE_STEPS, Target


class SpikeArray(wiring.Component):
    """In each beat, every port that `sends` adds its weights, shifted by its step and by a nibble more if `high`.

    A column is a chain of adders, so port p's inputs come p cycles after the others. `sums_valid` is high for one
    cycle after the beat marked `last`, and the sums then stand until the next.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "valid": In(1),
                "last": In(1),
                "high": In(1),
                "sends": In(1).array(target.ports),
                "steps": In(range(NIBBLE_STEPS)).array(target.ports),
                "weights": In(signed(8)).array(target.ports, target.columns),
                "sums_valid": Out(1),
                "sums": Out(signed(target.pass_sum_bits)).array(target.columns),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ports = self.target.ports
        high = delay_with_reset(m, self.high, "high", cycles=ports + 1)
        ending, starting = (
            delay_with_reset(m, bit, f"{bit.name}_soon", cycles=ports) for bit in (self.last, self.valid)
        )
        last = delay_with_reset(m, ending, "finishing")
        clear = Signal(init=1)
        m.d.sync += [clear.eq(ending | clear & ~starting), self.sums_valid.eq(last)]

        shifters = [self._shifted_weights(m, port) for port in range(ports)]
        for column, (result, *addends) in enumerate(zip(self.sums, *shifters, strict=True)):
            partial = wire(m, chained_sum(m, addends, f"partial{column}_"), f"beat_sum{column}")
            accumulator = Signal.like(result, name=f"accumulator{column}", reset_less=True)
            finished = Signal.like(result, name=f"finished{column}", reset_less=True)
            total = wire(m, add(accumulator, Mux(high, partial.shift_left(NIBBLE_STEPS), partial)), f"total{column}")
            m.d.comb += result.eq(finished)
            m.d.sync += accumulator.eq(Mux(clear, 0, total))
            with m.If(last):
                m.d.sync += finished.eq(total)
        return m

    def _shifted_weights(self, m: Module, port: int) -> list[Any]:
        """A weight goes into one of two registers, which are wired two steps apart. That leaves each bit a function
        of five inputs, and a LUT of six has room for it beside its adder.
        """
        odd, far = self.steps[port]
        odd, idle = delay_with_reset(m, odd, f"odd{port}"), ~self.sends[port]
        not_near, not_far = wire(m, idle | far, f"not_near{port}"), wire(m, idle | ~far, f"not_far{port}")
        shifted = []
        for column, weight in enumerate(self.weights[port]):
            near_copy = delay_or_zero(m, weight, not_near, f"near{port}_{column}")
            far_copy = delay_or_zero(m, weight, not_far, f"far{port}_{column}")
            even = wire(m, near_copy | far_copy.shift_left(2), f"even{port}_{column}")
            shifted.append(Mux(odd, even.shift_left(1), even))
        return shifted


def chained_sum(m: Module, addends: list[Any], name: str) -> Any:
    """In offset binary, which has no signs to extend. A power of two of offsets comes to the top bit of the sum."""
    first, *others = map(offset_binary, addends)
    partial = register(m, first, f"{name}0")
    for port, addend in enumerate(others, start=1):
        partial = register(m, add(partial, addend)[: len(addend) + port.bit_length()], f"{name}{port}")
    return offset_binary(partial).as_signed()


def offset_binary(value: Any) -> Any:
    """From two's complement, and back."""
    return value.as_unsigned() ^ 1 << len(value) - 1
