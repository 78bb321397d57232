"""Energies worked out by hand, in fJ, on a netlist of four cells."""

import json

import numpy as np
import pytest

from spikedet.sim.power.liberty import Library
from spikedet.sim.power.netlist import Netlist
from spikedet.sim.power.switching import Meter
from tests.sim.power.cells import library_text

CLK, ENABLE, DATA, GATED, INVERTED, STORED, OUT, SPARE = range(2, 10)
CELLS = {
    "unit.gate": ("GATE", {"CK": CLK, "E": ENABLE, "GCK": GATED}),
    "after": ("XOR", {"A": STORED, "B": INVERTED, "Y": OUT}),
    "before": ("INV", {"A": DATA, "Y": INVERTED}),
    "unit.bit_reg": ("DFF", {"CK": GATED, "D": INVERTED, "Q": STORED}),
}


@pytest.fixture
def netlist(tmp_path):
    (tmp_path / "round.lib").write_text(library_text())
    module = {
        "ports": {"clk": {"direction": "input", "bits": [CLK]}},
        "netnames": {"all": {"bits": list(range(CLK, SPARE))}},
        "cells": {
            name: {"type": kind, "connections": {pin: [net] for pin, net in pins.items()}}
            for name, (kind, pins) in CELLS.items()
        },
    }
    (tmp_path / "netlist.json").write_text(json.dumps({"modules": {"top": module}}))
    return Netlist(tmp_path, "top", Library(tmp_path / "round.lib"))


@pytest.mark.parametrize(
    ("enable", "data", "expected"),  # of the clock, the registers and the logic
    [
        (0, (0, 0), [6, 0, 0]),  # Only the clock gate's pin: 2 + 2 to charge it, and 1 + 1 inside.
        (1, (1, 1), [6 + 6 + 10, 0, 0]),  # Its output and the flip-flop's clock pin too.
        (1, (0, 0), [22, 5, 2 + 1]),  # Q rises, and the XOR falls.
        (0, (1, 0), [6, 2 + 7, 2 + 5 + 2 + 3]),  # D rises under a stopped clock, and the inverter drives 2 fF.
        (1, (1, 0), [22, 2, 12]),  # The same while the clock is high, which is free inside.
    ],
)
def test_one_cycle(netlist, enable, data, expected):
    before = netlist.blank(1)
    before[[ENABLE, DATA]] = before[[enable, data[0]]]
    netlist.settle(before)
    after = netlist.clock_edge(before)
    after[[ENABLE, DATA]] = after[[enable, data[1]]]
    netlist.settle(after)
    meter = Meter(netlist, ["top", "top.unit"])
    switching = meter.measure(before, after)
    assert switching.by_cell.sum(axis=0) / 64 * 1e3 == pytest.approx(expected)
    assert meter.units == ["", "unit"]
    np.testing.assert_allclose(switching.by_sample.T * 1e3, [[expected[2], expected[0] + expected[1]]] * 64, 1e-5)
