"""The TE-LIF neuron of the paper's Appendix B, state for state, with a membrane that cannot overflow."""

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.spec.neuron import Neuron


def neuron_ports(neuron: Neuron) -> wiring.Signature:
    return wiring.Signature(
        {"x_valid": In(1), "x_data": In(signed(neuron.input_bits)), "y_valid": Out(1), "y_data": Out(1)}
    )


class SerialNeuron(wiring.Component):
    """Takes T currents, heaviest step first and with any gaps, then sends T spikes in consecutive cycles.

    The first spike comes 3T + 5 cycles after the last current. Currents are ignored from then until `y_valid` falls.
    """

    def __init__(self, neuron: Neuron) -> None:
        self.neuron = neuron
        super().__init__(neuron_ports(neuron))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        neuron, window = self.neuron, self.neuron.window
        currents = Signal(data.ArrayLayout(signed(neuron.input_bits), window))  # a queue, the oldest lowest
        spikes = Signal(window)  # a queue, the oldest highest
        membrane = Signal(signed(neuron.membrane_bits))
        spent = Signal(neuron.fraction_bits + window)
        step = Signal(range(-1, window), init=window - 1)  # log2 of ω, counting down
        finished = step < 0
        shift = step.as_unsigned()[: (window - 1).bit_length()]
        threshold = Const(1 << neuron.fraction_bits) << shift

        advance = step.eq(step - 1)
        push = currents.eq(Cat(currents.as_value()[neuron.input_bits :], self.x_data))

        def then(state: str) -> None:
            with m.If(finished):
                m.d.sync += step.eq(step.init)
                m.next = state

        with m.FSM():
            with m.State("IDLE"):
                with m.If(self.x_valid):
                    m.d.sync += [push, advance, membrane.eq(neuron.half)]
                    m.next = "LOAD_INPUT"
            with m.State("LOAD_INPUT"):
                then("ACCUMULATE")
                with m.Elif(self.x_valid):
                    m.d.sync += [push, advance]
            with m.State("ACCUMULATE"):
                then("GENERATE_SPIKES")
                with m.Else():
                    m.d.sync += [push, advance, membrane.eq(membrane + (currents[0] << shift))]
            with m.State("GENERATE_SPIKES"):
                then("OUTPUT")
                with m.Else():
                    spike = membrane >= threshold
                    m.d.sync += [spikes.eq(Cat(spike, spikes)), spent.eq(Mux(spike, threshold, 0))]
                    m.next = "UPDATE_VOLTAGE"
            with m.State("UPDATE_VOLTAGE"):
                m.d.sync += [advance, membrane.eq(membrane - spent)]
                m.next = "GENERATE_SPIKES"
            with m.State("OUTPUT"):
                m.d.sync += self.y_valid.eq(~finished)
                then("IDLE")
                with m.Else():
                    m.d.sync += [advance, self.y_data.eq(spikes[-1]), spikes.eq(spikes << 1)]
        return m
