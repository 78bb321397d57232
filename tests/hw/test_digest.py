from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.digest import circuit_digest


class Adder(wiring.Component):
    def __init__(self, names=("a", "b", "held"), bits=8, step=1, init=0):
        self.names, self.step, self.init = names, step, init
        super().__init__({names[0]: In(bits), names[1]: Out(bits)})

    def elaborate(self, platform):
        m, (first, second) = Module(), (getattr(self, name) for name in self.names[:2])
        held = Signal.like(first, name=self.names[2], init=self.init)
        m.d.sync += held.eq(first + self.step)
        m.d.comb += second.eq(held)
        return m


def test_names_do_not_change_the_digest():
    assert circuit_digest(Adder(("z", "y", "kept"))) == circuit_digest(Adder())


def test_a_width_a_constant_or_a_reset_value_does():
    assert len({circuit_digest(Adder(**keys)) for keys in ({}, {"bits": 9}, {"step": 2}, {"init": 1})}) == 4
