"""The PE and the pipelined neuron against plain integer arithmetic."""

import numpy as np
import pytest

from spikedet.spec.neuron import fire
from spikedet.spec.target import Target
from tests.hw.pe_driver import Pass, run_neuron, run_pe
from tests.machine import unpack

TARGETS = {
    "eight ports": Target(lanes=64, columns=8, neurons=4, pipelined=1),
    "two ports": Target(lanes=16, columns=8),
}
WORDS = 3


def edge_words(target, rng):
    """Silence, all ones, lone spikes, one busy slice and random trains, and more words than the queues hold."""
    shape = (WORDS, target.word_bytes)
    positions = [
        np.zeros(shape),
        np.full(shape, 255),
        np.zeros(shape),
        np.eye(1, WORDS * shape[1]).reshape(shape),
        128 * np.eye(1, WORDS * shape[1], WORDS * shape[1] - 1).reshape(shape),
        255 * (slices(target) == 7),
        rng.integers(256, size=shape),
        *rng.integers(256, size=(24, *shape)) * (rng.random((24, *shape)) < 0.05),
    ]
    return np.array(positions, np.uint8)


def slices(target):
    word, byte = np.ogrid[:WORDS, : target.word_bytes]
    return (byte + byte // 8 + word) % 8


def dense_pass(target, words, weights, ports, packed_weights=False):
    """`weights` has a row for each value of a position, so twice as many rows as bytes mean a packed source."""
    packing, width = len(weights) // words[0].size, weights.shape[1]
    lines = np.zeros((len(weights) // ports, target.ports, target.columns), np.int64)
    for (value, output), weight in np.ndenumerate(weights):
        byte, high = divmod(value, packing)
        place = byte // 8 * 8 + slices(target).flat[byte]
        tile = output // target.columns * ports + place % ports
        lines[place // ports * packing + high, tile, output % target.columns] = weight
    if packed_weights:
        halves = lines[..., ::2] % 16 + lines[..., 1::2] % 16 * 16
        lines = np.concatenate([halves[::2], halves[1::2]], axis=2)
    least = max(WORDS, len(range(0, width, target.neurons)))
    work = Pass(lines, words, ports, width, least, packing == 2, packed_weights)
    spikes = np.bitwise_count(words).astype(int)
    busiest = np.max([(spikes * (slices(target) % ports == port)).sum((1, 2)) for port in range(ports)], axis=0)
    sums = unpack(words.reshape(len(words), -1), packing == 2) @ weights
    return work, sums, np.maximum(busiest, least)[1:].tolist(), spikes.sum() * width


def lanewise_pass(target, words, weights, packed):
    ports, width = target.lanewise_ports, weights.shape[1]
    words = words * (np.arange(target.word_bytes) < width >> packed)
    rows = np.pad(weights, [(0, 0), (0, target.word_bytes - width)])
    beats = (8 >> packed) // ports
    least = max(WORDS * beats, len(range(0, width, target.neurons)))
    lines = rows.reshape(WORDS, -1, target.columns).repeat(ports, axis=1)
    values = unpack(words.reshape(-1, target.word_bytes), packed)[:, :width].reshape(len(words), WORDS, width)
    work = Pass(lines, words.astype(np.uint8), ports, width, least, packed, word_beats=beats)
    return work, (values * weights).sum(1), [least] * (len(words) - 1), np.bitwise_count(values).sum()


@pytest.mark.parametrize("stall_share", [0, 0.5])
@pytest.mark.parametrize("name", TARGETS)
def test_sums_accumulates_and_cycles(tmp_path, name, stall_share):
    target, rng = TARGETS[name], np.random.default_rng(0)
    words, columns, most = edge_words(target, rng), target.columns, target.ports
    values = words[0].size
    cases = [
        dense_pass(target, words[:3], np.full((values, columns), -128), most),
        dense_pass(target, words[:3], np.full((values, columns), 127), most),
        dense_pass(target, words, rng.integers(-128, 128, (values, columns - 1)), most),
        dense_pass(target, words[2:], rng.integers(-128, 128, (2 * values, target.lanes // 2)), 2),
        dense_pass(target, words[2:9], rng.integers(-8, 8, (values, target.lanes)), 1, packed_weights=True),
        lanewise_pass(target, words[:8], rng.integers(-128, 128, (WORDS, target.word_bytes)), packed=False),
        lanewise_pass(target, words[:8], rng.integers(-128, 128, (WORDS, 6)), packed=True),
    ]
    outcomes = run_pe(tmp_path, target, [work for work, *_ in cases], stall_share)
    for (_, sums, cycles, accumulates), outcome in zip(cases, outcomes, strict=True):
        assert outcome.sums.tolist() == sums.tolist()
        assert outcome.accumulates == accumulates
        assert (np.array(outcome.cycles) >= cycles).all() if stall_share else outcome.cycles == cycles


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
    assert run_neuron(tmp_path, Target(pipelined=1), cases) == expected
