import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikedet import SpikedetError
from spikedet.events import EventInput, Events, Recording, count_slices, open_recording, window_ends, windows
from spikedet.sw.events.formats.prophesee import simulated_dat


def at(times):
    times = np.array(times, np.int64)
    return Events(times, times % 3, times % 2, times // 7 % 2)


def streamed(times, chunk=3):
    return Recording("a", "test", lambda since: (at(times[i : i + chunk]) for i in range(0, len(times), chunk)), (3, 2))


@given(
    st.lists(st.integers(0, 100_000), min_size=1).map(sorted),
    st.integers(1000, 50_000),
    st.integers(1000, 50_000),
    st.integers(1, 5),
)
def test_slices_equal_counting_one_by_one(times, window, step, slices):
    recording, slicing = streamed(times), EventInput(window_us=window, slices=slices)
    ends = window_ends(recording, window, step)
    assert ends[-1] == times[-1]
    assert ends == sorted(set(ends))
    for end, events in zip(ends, windows(recording, ends, window), strict=True):
        expected = np.zeros((slices, 2, 2, 3))
        for t in times:
            for number in range(slices):
                if number * window <= (end - t) * slices < (number + 1) * window:
                    expected[number, t // 7 % 2, t % 2, t % 3] += 1
        assert (count_slices(events, end, slicing, (3, 2)) == expected).all()


def test_a_recording_of_one_window_and_a_microsecond_gives_one_frame():
    assert window_ends(streamed([10, 40_011]), 40_000, 40_000) == [40_011]


def test_counts_saturate_and_leave_out_what_is_off_the_sensor():
    counts = count_slices(at([0] * 300 + [2]), 2, EventInput(slices=1), (2, 2))
    assert (counts.max(), counts.sum()) == (255, 255)


def test_slight_disorder_is_borne_and_a_reset_is_named():
    (first,) = windows(streamed([1, 2, 900, 901, 902, 903, 3]), [100], 100)
    assert first.t.tolist() == [1, 2, 3]
    with pytest.raises(SpikedetError, match="goes back"):
        list(windows(streamed([1, 2, 900_000, 3]), [100, 900_000], 100))


def test_absurd_spans_and_sizes_are_refused():
    with pytest.raises(SpikedetError, match="--time-unit"):
        window_ends(streamed([0, 10**15]), 40_000, 40_000)
    with pytest.raises(SpikedetError, match="counters"):
        count_slices(at([0]), 0, EventInput(), (16_000, 16_000))
    with pytest.raises(SpikedetError, match="no events"):
        window_ends(streamed([]), 1, 1)


def test_a_long_file_is_streamed_and_sought(tmp_path):
    count = 3_000_000
    (tmp_path / "a.dat").write_bytes(simulated_dat(Events.join([at(np.arange(count))]), (3, 2)))
    recording = open_recording(tmp_path / "a.dat")
    tracemalloc.start()
    total = sum(map(len, windows(recording, window_ends(recording, 50_000, 50_000), 50_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == count
    assert peak < 8 * count / 3
    assert 2_000_000 < next(recording.chunks(2_500_000)).t[0] <= 2_500_000
    assert next(windows(recording, [2_500_000], 10)).t.tolist() == list(range(2_499_991, 2_500_001))
