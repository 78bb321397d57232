"""Each proof holds for the real circuit, and finds a counterexample in a broken one."""

import pytest

from spikedet.hw import layouts
from spikedet.hw.dispatcher import Dispatcher
from spikedet.hw.pacer import Pacer
from spikedet.hw.picker import Picker, piece
from spikedet.hw.pipelined_neuron import PipelinedNeuron, neuron_latency
from spikedet.hw.verilog import block_verilog, convert
from spikedet.spec.passes import SLICES
from spikedet.spec.target import Target
from tests.hw.prover import Proof

QUEUE_DEPTH = 4
PACE = {name.upper(): member.offset for name, member in layouts.PACE} | {"PACE_BITS": layouts.PACE.size}


def serial_neuron(window):
    probes = {name: name for name in ("fsm_state", "step", "membrane", "currents", "spikes", "spent")}
    verilog = block_verilog("neuron", Target(), window=window).replace("spikedet_neuron", "circuit")
    return Proof("serial_neuron.sv", verilog, {"WINDOW": window}, probes)


def pipelined_neuron(bits, pipelined):
    target = Target(accumulator_bits=bits, pipelined=pipelined)
    defines = {"BITS": bits, "LATENCY": neuron_latency(target)}
    return Proof("pipelined_neuron.sv", convert(PipelinedNeuron(target), "circuit"), defines)


def narrow_target(word_bytes, pipelined=0):
    """All eight ports, but words of only a byte or two for each slice."""
    return Target().model_copy(update={"lanes": word_bytes, "columns": word_bytes // SLICES, "pipelined": pipelined})


def queue_probes(queue):
    probes = {"pushed": "pushed", "pulled": "pulled", "head_valid": "o__valid", "head": "items.ram.read_data"}
    probes |= {f"word{place}": f"items.ram.words[{place}]" for place in range(QUEUE_DEPTH)}
    return {name: f"{queue}.{signal}" for name, signal in probes.items()}


def picker(pipelined):
    target = narrow_target(16, pipelined)
    probes = {name: name for name in ("holding", "untouched", "several", "spikes", "octet", "previous")} | queue_probes(
        "queue"
    )
    defines = {"PIPELINED": pipelined, "SPIKE_BITS": target.word_bytes, "PIECE_BITS": piece(target).size}
    return Proof("picker.sv", convert(Picker(target, QUEUE_DEPTH), "circuit"), defines, probes)


def pacer(pipelined, port_bits):
    probes = {name: name for name in ("opening", "free", "left", "words", "counted_words", "reserved")}
    probes |= {f"spikes{index}": f"spikes{index}" for index in range(SLICES)} | queue_probes("lengths")
    connections = [
        f".{bus}{index}({bus.strip('_')}[8 * {index} +: 8])" for bus in ("pieces_", "spikes") for index in range(SLICES)
    ]
    defines = PACE | {"PIPELINED": pipelined, "SHAPE": port_bits, "CONNECTIONS": ", ".join(connections)}
    return Proof("pacer.sv", convert(Pacer(narrow_target(8, pipelined), QUEUE_DEPTH), "circuit"), defines, probes)


def dispatcher():
    signals = {"wants": ("wants", 1), "granted": ("granted", 1), "pushed": ("pieces__valid", 1)}
    probes = {f"{bus}{index}": f"slice{index}.{name}" for bus, (name, _) in signals.items() for index in range(SLICES)}
    connections = [f".{bus}{index}({bus}[{index}])" for bus in signals for index in range(SLICES)]
    probes |= {f"piece{index}": f"slice{index}.pieces__payload" for index in range(SLICES)}
    connections += [f".piece{index}(pieces[16 * {index} +: 16])" for index in range(SLICES)]
    verilog = convert(Dispatcher(narrow_target(16), QUEUE_DEPTH), "circuit")
    return Proof("dispatcher.sv", verilog, PACE | {"CONNECTIONS": ", ".join(connections)}, probes)


@pytest.mark.parametrize("window", [1, 4, 8])
def test_the_serial_neuron_is_proved(tmp_path, window):
    assert serial_neuron(window).holds_forever(tmp_path, depth=1)


def test_a_serial_neuron_that_needs_more_than_its_threshold_is_caught(tmp_path):
    assert serial_neuron(2).broken(r"(?<=membrane\)) >= ", " > ").has_counterexample(tmp_path, depth=16)


@pytest.mark.parametrize(("bits", "pipelined"), [(16, 0), (32, 1)])
def test_the_pipelined_neuron_is_proved(tmp_path, bits, pipelined):
    assert pipelined_neuron(bits, pipelined).holds_forever(tmp_path, depth=4)


def test_a_pipelined_neuron_that_clamps_the_wrong_way_is_caught(tmp_path):
    assert pipelined_neuron(32, 0).broken(" > ", " < ").has_counterexample(tmp_path, depth=4)


@pytest.mark.parametrize("pipelined", [0, 1])
def test_a_slice_sends_each_spike_exactly_once(tmp_path, pipelined):
    assert picker(pipelined).holds_forever(tmp_path, depth=3 + pipelined)


@pytest.mark.parametrize("port_bits", range(4))
def test_a_position_lasts_as_long_as_its_busiest_port(tmp_path, port_bits):
    assert pacer(0, port_bits).holds_forever(tmp_path, depth=2)


def test_each_byte_reaches_its_slice_and_each_port_serves_one(tmp_path):
    assert dispatcher().holds_forever(tmp_path, depth=1)


FAULTS = {
    "a slice skips a spike": (lambda: picker(0), r"spikes - 1'h1", "spikes - 2'h2"),
    "a position ends early": (lambda: pacer(0, 3), r"(left == \d+'h)2\b", r"\g<1>3"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_dispatcher_is_caught(tmp_path, fault):
    proof, pattern, wrong = FAULTS[fault]
    assert proof().broken(pattern, wrong).has_counterexample(tmp_path, depth=8)
