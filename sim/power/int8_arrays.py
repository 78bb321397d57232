"""The two int8 arrays that the core is compared with.

Both are built for little energy: RAMs feed the multipliers directly, there is no pipeline that 100 MHz does not need,
and wide registers have enables. Only the sparse array looks at its values to rest. Sums are as wide as the core's.
"""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import tree, wire
from spikedet.hw.tile import EMPTY_SUM
from spikedet.spec.target import PASS_SUM_BITS

WORD_VALUES = 32
LOW_BITS = 9  # of a sum, which are clocked with every addition; more cost the lean networks more


class DenseArray(wiring.Component):
    """In every cycle, each position's value meets each output's weight. `sums` are finished a cycle after `last`."""

    def __init__(self, positions: int, outputs: int) -> None:
        super().__init__(
            {
                "values": In(8).array(positions),
                "weights": In(signed(8)).array(outputs),
                "last": In(1),
                "sums": Out(signed(PASS_SUM_BITS)).array(positions, outputs),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for position, value in enumerate(self.values):
            for output, weight in enumerate(self.weights):
                name = f"{position}_{output}"
                m.d.comb += self.sums[position][output].eq(_accumulate(m, name, _product(weight, value), 1, self.last))
        return m


class SparseArray(wiring.Component):
    """Takes a word of values whenever it is `ready`, and skips their zeros. Value i belongs to port i mod `ports`.

    A port that `sends` gets the row of `weights` for its value number `offsets` a cycle later. `sums` are finished
    when `sums_valid` is high, after the word marked `last`.
    """

    def __init__(self, ports: int, columns: int) -> None:
        super().__init__(
            {
                "word": In(8).array(WORD_VALUES),
                "last": In(1),
                "ready": Out(1),
                "sends": Out(1).array(ports),
                "offsets": Out(range(WORD_VALUES // ports)).array(ports),
                "weights": In(signed(8)).array(ports, columns),
                "sums": Out(signed(PASS_SUM_BITS)).array(columns),
                "sums_valid": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        values, leftovers = zip(*(self._pick(m, port) for port in range(len(self.sends))), strict=True)
        last_word, ending, adding = Signal(), Signal(), Signal()
        m.d.comb += self.ready.eq(~Cat(leftovers).any())
        with m.If(self.ready):
            m.d.sync += last_word.eq(self.last)
        m.d.sync += [ending.eq(self.ready & last_word), adding.eq(Cat(self.sends).any()), self.sums_valid.eq(ending)]
        for column, result in enumerate(self.sums):
            products = [_product(row[column], value) for row, value in zip(self.weights, values, strict=True)]
            m.d.comb += result.eq(_accumulate(m, str(column), tree(products, Value.__add__), adding | ending, ending))
        return m

    def _pick(self, m: Module, port: int) -> tuple[Signal, Value]:
        """Return the port's next value that is not zero, a cycle later, and the flags of those that are then left."""
        arriving = self.word[port :: len(self.sends)]
        held = [Signal(8, name=f"held{port}_{index}", reset_less=True) for index in range(len(arriving))]
        waiting, value = Signal(len(held), name=f"waiting{port}"), Signal(8, name=f"value{port}", reset_less=True)
        leftover = waiting & (waiting - 1)
        m.d.comb += self.sends[port].eq(waiting.any())
        m.d.sync += [waiting.eq(Mux(self.ready, Cat(each.any() for each in arriving), leftover)), value.eq(0)]
        for index in reversed(range(len(held))):
            with m.If(self.ready & arriving[index].any()):
                m.d.sync += held[index].eq(arriving[index])
            with m.If(waiting[index]):
                m.d.comb += self.offsets[port].eq(index)
                m.d.sync += value.eq(held[index])
        return value, leftover


def _product(weight: Value, value: Value) -> Value:
    """The rows are in offset binary, which has no signs to extend, and are still while the value is zero.

    Yosys's own signed multiplier is busy whenever the weight changes, which costs the dense array half as much again.
    """
    rows = [(Mux(bit, weight, 0)[:8] ^ 128).shift_left(place) for place, bit in enumerate(value)]
    return tree(rows, Value.__add__) - 128 * 255


def _accumulate(m: Module, name: str, addend: Value, enable: Value | int, last: Value) -> Signal:
    """As in the core, a sum starts at EMPTY_SUM, its upper bits are clocked only when they change, and a finished
    sum stands until the next.
    """
    total = Signal(signed(PASS_SUM_BITS), name=f"total{name}")
    finished = Signal.like(total, name=f"finished{name}", reset_less=True)
    low = Signal(LOW_BITS, name=f"low{name}", reset_less=True)
    high = Signal(PASS_SUM_BITS - LOW_BITS, name=f"high{name}", reset_less=True)
    restarted = Mux(last, EMPTY_SUM, total)
    m.d.comb += total.eq(Cat(low, high) + addend)
    with m.If(enable):
        m.d.sync += low.eq(restarted)
    with m.If(wire(m, enable & (last | (total[LOW_BITS:] != high)), f"clock_high{name}")):
        m.d.sync += high.eq(restarted[LOW_BITS:])
    with m.If(last):
        m.d.sync += finished.eq(total)
    return finished
