import numpy as np

from spikedet.events import Glide, Sensor, record

IDEAL = Sensor(duration_ms=100, contrast=0.2, mismatch=0, noise_hz=0, blur=0, dark=10)


def test_an_edge_gives_as_many_events_as_its_contrast_holds_when_it_passes():
    image = np.full((4, 40), 10, np.uint8)
    image[:, :20] = 190
    events = record(image, IDEAL, Glide(100, 0), np.random.default_rng(0))
    assert set(events.x) == set(range(10, 20))
    assert events.p.all()
    assert len(events) == 4 * 10 * int(np.log(200 / 20) / 0.2)
    assert (np.diff(events.t) >= 0).all()
    assert ((events.t - 1) // 10_000 == events.x - 10).all()  # a pixel every 10 ms
    darker = record(image, IDEAL, Glide(-100, 0), np.random.default_rng(0))
    assert (set(darker.x), darker.p.any()) == (set(range(20, 30)), False)


def test_a_still_scene_gives_only_noise_at_its_rate():
    image = np.random.default_rng(0).integers(0, 256, (100, 100))
    assert not len(record(image, IDEAL, Glide(0, 0), np.random.default_rng(0)))
    noise = record(image, Sensor(duration_ms=100, noise_hz=5), Glide(0, 0), np.random.default_rng(0))
    assert abs(len(noise) - 5000) < 4 * 5000**0.5
    assert 0.45 < noise.p.mean() < 0.55
