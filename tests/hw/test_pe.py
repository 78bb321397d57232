"""The PE and the pipelined neuron against plain integer arithmetic."""

import numpy as np
import pytest

from spikedet.spec.neuron import fire
from spikedet.spec.target import Target
from tests.hw.pe_driver import Pass, run_neuron, run_pe

TARGETS = {"default": Target(), "eight ports": Target(lanes=64, columns=8), "two ports": Target(lanes=16, columns=8)}
WORDS = 3


def edge_passes(target):
    """Each kind of weight against silence, all ones, lone spikes, one busy port and random trains, both ways."""
    rng = np.random.default_rng(0)
    columns, shape = target.columns, (WORDS, target.columns)
    one_port = np.arange(columns) % target.ports == target.ports - 1
    positions = [
        np.zeros(shape),
        np.full(shape, 255),
        np.zeros(shape),
        np.eye(1, WORDS * columns).reshape(shape),
        128 * np.eye(1, WORDS * columns, WORDS * columns - 1).reshape(shape),
        255 * np.broadcast_to(one_port, shape),
        np.where(one_port, 0xF0, 0x01) * (rng.random(shape) < 0.5),
        *rng.integers(256, size=(2, *shape)),
        *rng.integers(16, size=(14, *shape)) * (rng.random((14, *shape)) < 0.1),  # more words than the queue holds
    ]
    words = np.array(positions, np.uint8)
    lines = [index * columns // target.ports for index in range(WORDS)]
    size = (WORDS * columns, columns)
    random = rng.integers(-128, 128, size)
    lanewise, ports = np.repeat(random[:WORDS], target.ports, 0), target.lanewise_ports
    return [
        Pass(np.full(size, -128), words[:3], lines, columns),
        Pass(np.full(size, 127), words[:3], lines, columns),
        Pass(random, words, lines, columns),
        Pass(random, words[6:], lines, columns - 1, firing_cycles=7),
        Pass(random, words[2:6], lines, 1),
        Pass(lanewise, words, [0, 1, 2], columns, word_beats=8 // ports),
        Pass(lanewise, words[:10] & 63, [0, 1, 2], columns, firing_cycles=11, word_beats=-(-6 // ports)),
        Pass(lanewise, (words & 15) * (np.arange(columns) < 3), [0, 1, 2], 3, firing_cycles=5, word_beats=4 // ports),
    ]


def by_arithmetic(target, work):
    words, spikes = work.words.astype(np.int64), np.bitwise_count(work.words).astype(np.int64)
    if work.word_beats:
        sums = (words * work.weights[:: target.ports]).sum(axis=1)
        accumulates, beats = spikes.sum(), np.full(words.shape[:2], work.word_beats)
    else:
        sums = words.reshape(len(words), -1) @ work.weights
        by_port = words.reshape(*words.shape[:2], -1, target.ports)
        low, high = (np.bitwise_count(by_port & steps).sum(axis=2, dtype=int).max(axis=2) for steps in (0x0F, 0xF0))
        accumulates, beats = spikes.sum() * work.width, np.maximum(low, 1) + high
    return sums[:, : work.width].tolist(), accumulates, np.maximum(beats.sum(axis=1), work.firing_cycles).sum()


@pytest.mark.parametrize("stall_share", [0, 0.5])
@pytest.mark.parametrize("name", TARGETS)
def test_sums_accumulates_and_cycles(tmp_path, name, stall_share):
    target = TARGETS[name]
    passes = edge_passes(target)
    for work, outcome in zip(passes, run_pe(tmp_path, target, passes, stall_share), strict=True):
        sums, accumulates, cycles = by_arithmetic(target, work)
        assert outcome.sums.tolist() == sums
        assert outcome.accumulates == accumulates
        assert outcome.cycles >= cycles if stall_share else outcome.cycles == cycles


def test_the_pipelined_neuron_gives_one_result_a_cycle(tmp_path):
    rng = np.random.default_rng(0)
    cases = []
    for ceiling in (1, 4, 15, 255, 1023, 2**24 - 1):
        pairs = [(int(rng.integers(-(2**29), 2**31)) >> n % 31, int(rng.integers(32))) for n in range(100)]
        for shift in (0, 1, 7, 8, 23, 31):
            carry = ceiling + 1 << shift  # the least sum that would pass the top code
            edges = (-(2**31), -1, 0, (1 << shift) - 1, 1 << shift, (ceiling << shift) - 1, carry - 1, carry, 2**31 - 1)
            pairs += [(membrane, shift) for membrane in edges if membrane < 2**31]
        cases.append((ceiling, pairs))
    expected = [[fire(membrane, shift, ceiling) for membrane, shift in pairs] for ceiling, pairs in cases]
    assert run_neuron(tmp_path, 32, cases) == expected
