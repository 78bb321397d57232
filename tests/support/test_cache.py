import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spikedet.support.cache import CACHE_VARIABLE, cached_bytes, cached_folder
from spikedet.support.errors import SpikedetError

KILLED_HALFWAY = """
import os
from spikedet.support.cache import cached_folder
cached_folder("kind", 1, lambda folder: ((folder / "half").touch(), os._exit(9)))
"""


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))


def test_many_callers_fill_once_for_each_input():
    filled = []

    def fill(folder):
        filled.append(folder)
        time.sleep(0.05)
        (folder / "whole").touch()

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda n: (cached_folder("kind", n % 2, fill) / "whole").exists(), range(6)))
    assert len(filled) == len(set(filled)) == 2


def test_what_a_killed_process_left_is_made_again():
    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY]).returncode == 9
    folder = cached_folder("kind", 1, lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_a_cache_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(SpikedetError, match=CACHE_VARIABLE):
        cached_folder("kind", 1, print)


def test_bytes_are_made_once_and_again_after_damage(tmp_path):
    made = iter([b"first", b"second"])
    assert [cached_bytes("kind", 1, made.__next__) for _ in range(2)] == [b"first", b"first"]
    (file,) = (tmp_path / "cache" / "kind").iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert cached_bytes("kind", 1, made.__next__) == b"second"


def test_bytes_need_no_cache(tmp_path):
    (tmp_path / "cache").touch()
    assert cached_bytes("kind", 1, lambda: b"made") == b"made"
