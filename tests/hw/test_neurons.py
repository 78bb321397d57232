"""The two stand-alone neurons, as the Verilog that users get, for every window."""

import random
from fractions import Fraction
from math import floor

import pytest

from spikedet.hw.verilog import block_verilog, module_name
from spikedet.spec.neuron import Neuron
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from tests.hw.kit import cycle, reset, simulate, stalls

ONE, LEAST, MOST = 256, -(2**15), 2**15 - 1
WINDOWS = range(1, 11)
STREAMING = [(1, 2), (2, 0), (4, 1), (8, 0), (8, 2), (10, 4)]  # window, leak shift


@pytest.fixture(scope="module")
def bench():
    """All variants on the same inputs, so that they share a build. Bit T − 1 of an output is window T's."""
    variants = [("neuron", window, 0) for window in WINDOWS] + [("streaming-neuron", *pair) for pair in STREAMING]
    modules = instances = ""
    for bit, (block, window, leak_shift) in enumerate(variants):
        text = block_verilog(block, Target(), window=window, leak_shift=leak_shift)
        modules += text.replace(module_name(block), f"variant{bit}")
        instances += f"variant{bit} v{bit}(.*, .y_valid(y_valid[{bit}]), .y_data(y_data[{bit}]));\n"
    ports = f"input clk, rst, x_valid, input signed [15:0] x_data, output [{len(variants) - 1}:0] y_valid, y_data"
    return f"{modules}module bench({ports});\n{instances}endmodule\n", "bench"


def edge_cases(window):
    """Currents, and the value that must come of them."""
    top = 2**window - 1
    rest = [0] * (window - 1)
    return [
        ([*rest, 0], 0),
        ([ONE] * window, top),
        ([*rest, ONE // 2 - 1], 0),
        ([*rest, ONE // 2], 1),
        ([*[ONE] * (window - 1), ONE // 2 - 1], top - 1),
        ([*[ONE] * (window - 1), ONE + ONE // 2], top),  # the rounding carries past the top code
        ([*rest, -1], 0),
        ([*rest, -ONE], 0),
        ([MOST] * window, top),
        ([LEAST] * window, 0),
        ([ONE, *rest], 2 ** (window - 1)),  # a threshold that 16 signed bits cannot hold, from T = 8 on
    ]


def random_current():
    return random.choice([random.randint(-ONE // 2, 3 * ONE // 2)] * 30 + [0, ONE, -ONE, LEAST, MOST])


def weighted(steps):
    return sum(value * 2**power for power, value in enumerate(reversed(steps)))


def bit(signal, index):
    return int(signal.value) >> index & 1


async def fire_edge_cases(dut):
    gaps = stalls(0.2)
    for window in WINDOWS:
        await reset(dut, x_valid=0)
        for currents, value in edge_cases(window):
            for current in currents:
                while next(gaps):
                    await cycle(dut, x_valid=0, x_data=random_current())
                await cycle(dut, x_valid=1, x_data=current)
            spikes = []
            while len(spikes) < window:
                await cycle(dut, x_valid=0)
                spikes += [bit(dut.y_data, window - 1)] * bit(dut.y_valid, window - 1)
            assert weighted(spikes) == value, (window, currents)
            assert Neuron(window).spikes(currents) == spikes


def appendix_b(window):
    """The paper's pseudocode in unbounded integers. Each `yield` is a clock edge: it gives outputs and takes inputs."""
    while True:
        currents = []
        while len(currents) < window:  # IDLE and LOAD_INPUT
            valid, current = yield None
            currents += [current] * valid
        yield None
        membrane = ONE // 2
        for step in range(window):  # ACCUMULATE
            membrane += currents[step] << window - 1 - step
            yield None
        yield None
        spikes = []
        for step in range(window):  # GENERATE_SPIKES and UPDATE_VOLTAGE
            weight = ONE << window - 1 - step
            spikes.append(int(membrane >= weight))
            yield None
            membrane -= weight * spikes[-1]
            yield None
        yield None
        yield None  # OUTPUT, whose registers show a cycle later
        for spike in spikes:  # noqa: UP028 (a list cannot take the inputs that are sent)
            yield spike


def equation_3(window, leak_shift):
    """In exact fractions, as the paper writes it."""
    spike = None
    while True:
        membrane, currents, spikes = Fraction(0), [], []
        for step in range(window):
            valid, current = yield spike
            while not valid:
                valid, current = yield None
            weight = 2 ** (window - 1 - step)
            membrane = membrane / 2**leak_shift + Fraction(current, ONE) * weight
            spike = int(membrane > weight)
            membrane -= weight * spike
            currents.append(current)
            spikes.append(spike)
        assert Neuron(window, leak_shift=leak_shift).streaming_spikes(currents) == spikes


async def follow_the_paper(dut):
    gaps = stalls(0.3)
    seen = set()
    for _ in range(8):  # each reset but the first falls somewhere within a window
        await reset(dut, x_valid=0)
        models = [appendix_b(window) for window in WINDOWS] + [equation_3(*pair) for pair in STREAMING]
        expected = [next(model) for model in models]
        for _ in range(random.randint(400, 600)):
            valid, current = not next(gaps), random_current()
            await cycle(dut, x_valid=valid, x_data=current)
            assert [bit(dut.y_data, n) if bit(dut.y_valid, n) else None for n in range(len(models))] == expected
            seen |= set(enumerate(expected))
            expected = [model.send((valid, current)) for model in models]
    assert len(seen) == 3 * len(models)


def test_edges_of_the_range_under_stalls(tmp_path, bench):
    simulate(tmp_path, *bench, fire_edge_cases)


def test_every_cycle_is_as_in_the_paper(tmp_path, bench):
    simulate(tmp_path, *bench, follow_the_paper)


@pytest.mark.parametrize("window", WINDOWS)
def test_the_integer_reference_rounds_half_up_and_clamps(window):
    random.seed(window)
    for _ in range(200):
        currents = [random_current() for _ in range(window)]
        value = floor(Fraction(weighted(currents), ONE) + Fraction(1, 2))
        assert weighted(Neuron(window).spikes(currents)) == min(max(value, 0), 2**window - 1)


@pytest.mark.parametrize("options", [{"window": 0}, {"window": 11}, {"leak_shift": -1}, {"leak_shift": 5}])
def test_refuses_what_it_cannot_build(options):
    with pytest.raises(SpikedetError, match=f"not (by )?{next(iter(options.values()))}"):
        block_verilog("streaming-neuron", Target(), **options)
