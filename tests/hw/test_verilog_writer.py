"""Our Verilog against that of Amaranth's own back end, by proof."""

import random

import pytest
from amaranth import Cat, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.back import verilog as reference
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.verilog import convert
from spikedet.hw.yowasp import builtin_yosys, run_tool

BINARY = [
    getattr(Value, f"__{name}__") for name in ["add", "sub", "and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge"]
]
UNARY = [Value.__invert__, Value.__neg__, Value.any, Value.all, Value.xor, Value.bool, Value.as_signed, abs]
INPUTS = {"a": unsigned(4), "b": signed(3), "c": unsigned(1), "d": signed(5), "e": unsigned(2)}
OUTPUTS = 40
NAMES = ["reg", "wait", "x", "x", "2nd", "time_zero"]


class Anything(wiring.Component):
    """Random logic with every operator and statement, over two modules."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        outputs = {f"o{index}": Out(self.random.randint(1, 9)) for index in range(OUTPUTS)}
        super().__init__({name: In(shape) for name, shape in INPUTS.items()} | outputs)

    def value(self, known, depth=3):
        choose = self.random.choice
        if not depth:
            return choose([*known, Const(self.random.randint(-4, 9))])
        x, y, amount = self.value(known, depth - 1), self.value(known, self.random.randrange(depth)), choose(known)[:2]
        made = choose(
            [
                *[choose(BINARY)(x, y)] * 4,
                *[choose(UNARY)(x)] * 2,
                x[:3] * y[:2].as_signed(),
                x << amount,
                x >> amount,
                Mux(amount, x, y),
                Cat(x, y)[1:],
                x[-1].replicate(3),
                x.as_unsigned().bit_select(amount, 3),  # Past a signed value the reference has zeros, not the sign.
                x.as_unsigned().word_select(amount, 2),
                x[:0] == y,
            ]
        )
        return made if len(made) < 12 else made[:12]

    def statements(self, m, domain, target, known, depth=2):
        def inner():
            if self.random.random() < 0.8:
                self.statements(m, domain, target, known, depth - 1)

        for _ in range(self.random.randint(1, 2)):
            kind = self.random.choice(["whole", "part", "if", "switch"][: 4 if depth else 2])
            if kind == "if":
                for branch in (m.If, m.Elif)[: self.random.randint(1, 2)]:
                    with branch(self.value(known, 1).as_unsigned()):
                        inner()
                with m.Else():
                    inner()
            elif kind == "switch":
                with m.Switch(Cat(self.value(known, 1), self.a)[:3]):
                    for patterns in self.random.sample([(0,), (5,), (5, 6), ("1-0",), ("--1",), ()], 3):
                        with m.Case(*patterns):
                            inner()
                    with m.Default():
                        inner()
            else:
                m.d[domain] += target[self.random.randrange(len(target)) * (kind == "part") :].eq(self.value(known, 2))

    def elaborate(self, platform):
        m = Module()
        m.submodules.inner = inner = Module()
        known = [getattr(self, name) for name in INPUTS]
        for index in range(OUTPUTS):
            output, place = getattr(self, f"o{index}"), self.random.choice([m, inner])
            signal = Signal(len(output), name=self.random.choice(NAMES), init=1, reset_less=index % 2)
            if index % 3:
                place.d.comb += signal.eq(self.value(known))
            else:
                self.statements(place, self.random.choice(["comb", "sync"]), signal, known)
            m.d.comb += output.eq(signal)
            known += [signal] * (index < 8)
        m.d.sync += Signal().eq(self.c)
        return m


@pytest.mark.parametrize("seed", range(3))
def test_is_equal_to_amaranths_own_verilog(tmp_path, seed):
    with builtin_yosys():
        (tmp_path / "theirs.v").write_text(reference.convert(Anything(seed), name="theirs", strip_internal_attrs=True))
    (tmp_path / "ours.v").write_text(convert(Anything(seed), "ours"))
    script = "read_verilog ours.v theirs.v; proc -norom; flatten; miter -equiv -flatten ours theirs both"
    log = run_tool("yosys", ["-p", f"{script}; hierarchy -top both; sat -seq 3 -prove trigger 0"], tmp_path)
    assert "SUCCESS!" in log


def test_an_array_outside_the_ram_wrapper_is_refused():
    class Table(wiring.Component):
        q: Out(4)

        def elaborate(self, platform):
            m = Module()
            m.submodules.table = table = memory.Memory(shape=4, depth=4, init=[])
            m.d.comb += self.q.eq(table.read_port().data)
            return m

    with pytest.raises(NotImplementedError, match="Use `Ram`"):
        convert(Table(), "table")
