"""Each proof holds for the real circuit, and finds a counterexample in a broken one."""

from dataclasses import replace

import pytest

from spikedet.hw import layouts
from spikedet.hw.dispatcher import SEND_CYCLES, Dispatcher
from spikedet.hw.pipelined_neuron import PipelinedNeuron
from spikedet.hw.verilog import block_verilog, convert
from spikedet.spec.target import Target
from tests.hw.prover import Proof

QUEUE_DEPTH = 8
COUNT_LATENCY = 6  # from a word to its length in the queue


def serial_neuron(window):
    probes = {name: name for name in ("fsm_state", "step", "membrane", "currents", "spikes", "spent")}
    verilog = block_verilog("neuron", Target(), window=window).replace("spikedet_neuron", "circuit")
    return Proof("serial_neuron.sv", verilog, {"WINDOW": window}, probes)


def pipelined_neuron(bits):
    defines = {"BITS": bits, "LATENCY": PipelinedNeuron.LATENCY}
    return Proof("pipelined_neuron.sv", convert(PipelinedNeuron(bits), "circuit"), defines)


def dispatcher(columns, ports):
    lanes = columns * ports
    target = Target().model_copy(update={"lanes": lanes, "columns": columns, "weight_buffer_bytes": 64 * lanes})
    names = ["counted", "next_word", "next_nibbles", "busy", "working", "done", "more", "high", "line", "held", "taken"]
    names += ["beats_left", "first_step", "reserved", "released", "available"]
    probes = {name: name for name in names}
    probes |= {"head_valid": "words.valid", "lengths_input": "lengths.write__data"}
    connections = [f".word_values_{column}(values[8 * {column} +: 8])" for column in range(columns)]
    for port in range(ports):
        for name, bits in (("sends", 1), ("offsets", "OFFSET_BITS"), ("steps", 2), ("masks", columns)):
            connections.append(f".beat_{name}_{port}({name}[{bits} * {port} +: {bits}])")
        for name, bits in (("silent", "HALF_BITS"), ("picking", 1)):
            probes[f"{name}{port}"] = f"{name}{port}"
            connections.append(f".{name}{port}({name}[{bits} * {port} +: {bits}])")
    for queue, bits in (("words", "WORD_BITS"), ("lengths", "LENGTH_BITS")):
        probes |= {f"{queue}_{name}": f"{queue}.{name}" for name in ("pushed", "published", "pulled")}
        for place, name in enumerate([f"items[{place}]" for place in range(QUEUE_DEPTH)] + ["head"]):
            probes[f"{queue}{place}"] = f"{queue}.{name}"
            connections.append(f".{queue}{place}({queue}[{bits} * {place} +: {bits}])")
    defines = {name.upper(): member.offset for name, member in layouts.PACE} | {
        "COLUMNS": columns,
        "PORTS": ports,
        "PACE_BITS": layouts.PACE.size,
        "COUNT_LATENCY": COUNT_LATENCY,
        "SEND_LATENCY": SEND_CYCLES,
        "CONNECTIONS": ", ".join(connections),
    }
    return Proof("dispatcher.sv", convert(Dispatcher(target, QUEUE_DEPTH), "circuit"), defines, probes)


@pytest.mark.parametrize("window", [1, 4, 8])
def test_the_serial_neuron_is_proved(tmp_path, window):
    assert serial_neuron(window).holds_forever(tmp_path, depth=1)


def test_a_serial_neuron_that_needs_more_than_its_threshold_is_caught(tmp_path):
    assert serial_neuron(2).broken(r"(?<=membrane\)) >= ", " > ").has_counterexample(tmp_path, depth=16)


@pytest.mark.parametrize("bits", [16, 32])
def test_the_pipelined_neuron_is_proved(tmp_path, bits):
    assert pipelined_neuron(bits).holds_forever(tmp_path, depth=PipelinedNeuron.LATENCY + 1)


def test_a_pipelined_neuron_that_clamps_the_wrong_way_is_caught(tmp_path):
    assert pipelined_neuron(32).broken(" > ", " < ").has_counterexample(tmp_path, depth=PipelinedNeuron.LATENCY + 1)


def test_the_dispatcher_sends_each_spike_exactly_once(tmp_path):
    proof = dispatcher(columns=4, ports=2)
    assert replace(proof, defines=proof.defines | {"COUNTING_ALONE": 1}).holds_forever(tmp_path, COUNT_LATENCY + 1)
    assert proof.holds_forever(tmp_path, depth=SEND_CYCLES + 1)


FAULTS = {
    "repeats a spike": (r"silent0 \+ picking0", "silent0 + 9'd0"),
    "ends early": ("beats_left == 2'h2", "beats_left <= 3"),
    "forgets to shift high nibbles": (r" high <= \S+ ;", " high <= 0;"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_dispatcher_is_caught(tmp_path, fault):
    assert dispatcher(columns=4, ports=2).broken(*FAULTS[fault]).has_counterexample(tmp_path, depth=15)
