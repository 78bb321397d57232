import pytest

from spikedet.spec.target import NAMED_TARGETS, Target, load_target
from spikedet.support.errors import SpikedetError


def loaded(tmp_path, content):
    path = tmp_path / "core.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_target(path)


@pytest.mark.parametrize("lanes", [16, 32, 64, 128, 256, 512, 1024])
def test_lanes_alone_make_a_target_within_the_default_memory(tmp_path, lanes):
    target = loaded(tmp_path, f"lanes = {lanes}")
    assert target.ports * target.columns == lanes
    assert (target.clock_mhz, target.dram_bytes_per_cycle, target.dram_latency) == (100, 8, 32)
    assert target.spike_buffer_bytes + target.weight_buffer_bytes + target.sum_buffer_bytes <= 400 * 1024


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbflanes = 64\r\n", "LANES=64", "# mine\n\n  lanes = 64.0\n\n", 'lanes = "64"', "lanes=64\r"]
    + ["# 1 µs\rlanes = 64\r\n".encode(code) for code in ("utf-16", "utf-16-be", "utf-32", "cp1252")],
)
def test_files_as_people_save_them(tmp_path, content):
    assert loaded(tmp_path, content) == Target(lanes=64)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lane = 64", "unknown key 'lane'. Use one of: lanes"),
        ("[target]\nlanes = 64", "unknown key 'target'"),
        ("lanes = 48", "power of two, such as 32 or 64"),
        ("lanes = 0", "lanes is 0 but must be greater than or equal to 16"),
        ("lanes = 64\nLanes = 32", "twice"),
        ("lanes: 64", "line 1"),
        ("lanes = 64\nclock_mhz = 62,5\n", "'clock_mhz = 62,5'.*a point for decimals"),
        ("clock_mhz = nan", "clock_mhz"),
        ("dram_latency = true", "dram_latency"),
        ("lanes = 1024\nsram_kib = 8", "raise sram_kib"),
        ("lanes = " + "[" * 5000, "not a target file"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(SpikedetError, match=rf"core\.toml.*{message}"):
        loaded(tmp_path, content)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(SpikedetError, match=", ".join(NAMED_TARGETS)):
        load_target("tiny")


def test_only_what_changes_a_program_changes_the_signature():
    assert Target(dram_latency=7, clock_mhz=50, burst_beats=4).signature == Target().signature
    assert len({Target().signature, Target(lanes=64).signature, Target(sram_kib=128).signature}) == 3


def test_the_columns_follow_the_neurons(tmp_path):
    """Such a file suited 0.1.0, whose default had 32 columns."""
    assert loaded(tmp_path, "neurons = 32").columns == 32
