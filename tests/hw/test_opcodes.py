"""An opcode that is added to the instruction set alone must stop each reader of instructions."""

from enum import IntEnum

import pytest
from amaranth.hdl import Fragment

from spikedet.hw.sequencer import Sequencer
from spikedet.report import listing as listings
from spikedet.sim import simulator
from spikedet.spec import isa
from spikedet.spec.bounds import check_bounds
from tests.hw.programs import random_program

READERS = {
    "The simulator": simulator.Simulator,
    "The listing": lambda program: list(listings.listing(program)),
    "The check of bounds": check_bounds,
    "The core's sequencer": lambda program: Fragment.get(Sequencer(program.target), None),
}


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize("reader", READERS)
def test_a_new_opcode_is_not_dropped_silently(reader, monkeypatch):
    program = random_program(28, tensors=1)
    READERS[reader](program)
    monkeypatch.setattr(isa, "Op", IntEnum("Op", {**isa.Op.__members__, "PREFETCH": max(isa.Op) + 1}))
    monkeypatch.setattr(simulator, "check_bounds", lambda program: None)  # it would object first
    monkeypatch.setattr(listings, "worst_case_cycles", lambda program: 0)  # and so would this
    with pytest.raises(NotImplementedError, match=f"{reader} does not handle PREFETCH"):
        READERS[reader](program)
