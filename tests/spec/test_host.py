import pytest

from spikedet.spec.host import Head, Host, Level, Preprocessing
from spikedet.support.errors import SpikedetError


def test_round_trip():
    head = Head(levels=(Level(stride=8, boxes="b", scores="s"),))
    host = Host(preprocessing=Preprocessing(resize="native", mean=(0.1, 0.2, 0.3)), head=head, names=("船",))
    assert Host.from_json(host.to_json()) == host


@pytest.mark.parametrize("text", ["", '{"version": 2}', '{"decoder": "a:b"}', '{"preprocessing": {"mean": [103.5]}}'])
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(SpikedetError, match=r"model\.onnx"):
        Host.from_json(text, "model.onnx")
