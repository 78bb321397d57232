"""The neuron of the paper's Equation 3, which leaks and fires in every step. No program compiles to it."""

from amaranth import Const, Module, Mux, Signal, signed
from amaranth.lib import wiring

from spikedet.hw.serial_neuron import neuron_ports
from spikedet.spec.neuron import Neuron


class StreamingNeuron(wiring.Component):
    """Answers each current with a spike in the next cycle, and is at rest again after every T currents."""

    def __init__(self, neuron: Neuron) -> None:
        self.neuron = neuron
        super().__init__(neuron_ports(neuron))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        neuron = self.neuron
        step = Signal(range(neuron.window), init=neuron.window - 1)  # log2 of ω, counting down
        membrane = Signal(signed(neuron.membrane_bits + neuron.leak_bits))
        charged = Signal.like(membrane)
        threshold = Const(1 << neuron.fraction_bits + neuron.leak_bits) << step
        spike = charged > threshold

        weighted = self.x_data.shift_left(neuron.leak_bits) << step
        m.d.comb += charged.eq(membrane.shift_right(neuron.leak_shift) + weighted)
        m.d.sync += self.y_valid.eq(self.x_valid)
        with m.If(self.x_valid):
            m.d.sync += self.y_data.eq(spike)
            with m.If(step == 0):
                m.d.sync += [step.eq(step.init), membrane.eq(0)]
            with m.Else():
                m.d.sync += [step.eq(step - 1), membrane.eq(Mux(spike, charged - threshold, charged))]
        return m
