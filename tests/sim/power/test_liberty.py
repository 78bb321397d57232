import gzip
import itertools

import numpy as np
import pytest

from spikedet.sim.power.liberty import Library
from spikedet.sim.power.liberty_syntax import parse_function
from spikedet.support.errors import SpikedetError
from tests.sim.power.cells import library_text

TEXT = library_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A B + C", lambda a, b, c: (a and b) or c),
        ("A * B ^ C", lambda a, b, c: a and (b != c)),
        ("!A&B|!(C)", lambda a, b, c: (not a and b) or not c),
        ("(A+B)' C''", lambda a, b, c: not (a or b) and c),
        ("A !B (C | 0) 1", lambda a, b, c: a and not b and c),
    ],
)
def test_functions_follow_libertys_precedence(text, expected):
    for values in itertools.product([False, True], repeat=3):
        assert parse_function(text)(dict(zip("ABC1", np.array([*values, True]), strict=True))) == expected(*values)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("// © a foundry\n" + TEXT.replace("nom_voltage : 2;", "nom_voltage : 2 // volts")).encode("latin-1"),
        TEXT.replace("cell(NAND)", 'cell ("NAND")').replace("1, ff", '1.000, "FF"').encode(),
    ],
    ids=["plain", "gzip", "crlf", "utf-16", "remarks", "quotes"],
)
def test_a_library_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "cells").write_bytes(content)
    library = Library(tmp_path / "cells")
    nand = library.cell("NAND")
    assert (library.volts, library.pj_per_unit, nand.area_um2, nand.leakage_mw) == pytest.approx((2, 1e-3, 2, 2e-5))
    assert nand.outputs["Y"].energies[0].rise(4) == 7


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "0 library groups"),
        (TEXT[: len(TEXT) // 2].encode(), "ends inside|not a Liberty statement"),
        (gzip.compress(TEXT.encode())[:-99], "ended before"),
        (b"VERSION 5.6 ;\nMACRO INV", "not a Liberty statement"),
        (TEXT.replace("nom_voltage", "voltage").encode(), "lacks 'nom_voltage'"),
        (TEXT.replace("internal_power", "other").encode(), "no internal_power"),
        (TEXT.replace("ff(IQ", "latch(IQ").encode(), "no flip-flop"),
    ],
    ids=["empty", "cut", "cut gzip", "lef", "no voltage", "timing only", "no flip-flop"],
)
def test_a_wrong_library_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "cells.lib").write_bytes(content)
    with pytest.raises(SpikedetError, match=rf"cells\.lib .*({cause})"):
        Library(tmp_path / "cells.lib")


@pytest.mark.parametrize(
    ("cell", "right", "wrong", "cause"),
    [
        ("DFF", 'when : "!CK"', 'when : "!HIDDEN"', "'HIDDEN' is none of"),
        ("DFF", 'next_state : "D"', 'next_state : "HIDDEN"', "'HIDDEN' is none of"),
        ("GATE", 'related_pin : "CK"', 'related_pin : "HIDDEN"', "'HIDDEN' is none of"),
        ("INV", 'function : "!A";', "", "Y has no function"),
    ],
)
def test_a_cell_that_the_netlist_could_not_work_out_is_refused(tmp_path, cell, right, wrong, cause):
    (tmp_path / "cells.lib").write_text(TEXT.replace(right, wrong))
    with pytest.raises(SpikedetError, match=f"its cell {cell} .*{cause}"):
        Library(tmp_path / "cells.lib").cell(cell)


def test_nangates_flip_flop_is_read_as_its_data_sheet_has_it(shared_data):
    flip_flop = Library(shared_data / "liberty/nangate45_typ.lib.gz").cell("DFF_X1")
    assert (flip_flop.area_um2, flip_flop.leakage_mw) == pytest.approx((4.522, 79.112308e-6))
    assert 4.46 < flip_flop.inputs["CK"].energies[0].fall(0) < 4.50
