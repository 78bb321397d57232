import pytest

from spikedet.report.design_space import Constraints, Point, pareto_front
from spikedet.spec.target import Target
from spikedet.sw.tasks.scores import Scores


def point(lanes, fps, mj, score=0.6):
    return Point(
        Target(lanes=lanes), 4, Scores({"map": score}, {"map": "mAP"}, ["map"], "map"), 1e8 / fps, 0, 0, {"total": mj}
    )


POINTS = {
    "small": point(32, 10, 2),
    "small and slower": point(32, 8, 2),
    "frugal": point(64, 20, 1),
    "frugal and slower": point(64, 16, 1),
    "fast": point(256, 50, 3),
    "clipped": point(64, 25, 0.5, score=0.59),
    "large for nothing": point(256, 20, 1),
}


def test_the_front_holds_the_points_that_nothing_beats():
    assert pareto_front(list(POINTS.values())) == [POINTS[name] for name in ("small", "frugal", "fast", "clipped")]


@pytest.mark.parametrize(
    ("wishes", "name"),
    [
        ({}, "frugal"),
        ({"max_map_loss": 2}, "clipped"),
        ({"min_fps": 21}, "fast"),
        ({"goal": "luts"}, "small"),
        ({"goal": "luts", "min_fps": 20}, "frugal"),
        ({"goal": "fps", "max_energy_mj": 2}, "frugal"),
        ({"goal": "fps", "max_luts": POINTS["small"].area.luts}, "small"),
        ({"max_block_rams": 10}, None),
    ],
)
def test_the_choice_is_the_best_within_the_limits(wishes, name):
    assert Constraints(**wishes).choose(list(reversed(POINTS.values()))) is POINTS.get(name)
