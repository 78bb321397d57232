"""What `eval` and `compare` say of a detector beyond its mAP."""

import json
from pathlib import Path

import onnx
import pytest
from faster_coco_eval import COCO, COCOeval_faster

import spikedet


@pytest.fixture
def coco_file(folder):
    """The ship of b.png is labelled a little too wide, and a.png has a second label where there is nothing."""
    boxes = [(5, [16, 8, 8, 8]), (5, [35, 19, 3, 3]), (71, [56, 8, 12, 8])]
    content = {
        "images": [{"id": 5, "file_name": "a.png"}, {"id": 71, "file_name": "b.png"}],
        "categories": [{"id": 2, "name": "buoy"}, {"id": 9, "name": "<i>ship"}],
        "annotations": [
            {"id": number, "image_id": image, "category_id": 9, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for number, (image, box) in enumerate(boxes, 1)
        ],
    }
    Path("val/labels.json").write_text(json.dumps(content))
    return "val/labels.json"


def test_eval_gives_classes_confusion_and_the_worst_images(command, program, coco_file):
    command("eval", program, coco_file, "--json", "out.json", "--report", "r.html")
    scored = json.loads(Path("out.json").read_text())
    (row,) = scored["classes"]
    assert (row["name"], row["objects"], row["precision"], row["recall"]) == ("<i>ship", 3, 1, pytest.approx(2 / 3))
    assert row["ap50"] == scored["map50"] == pytest.approx(67 / 101)  # Precision is 1 up to a recall of 0.66.
    assert scored["curves"]["<i>ship"] == [1] * 67 + [0] * 34
    assert (scored["map_small"], scored["map_large"]) == (scored["map50_95"], None)
    assert {(row["predicted"], row["count"]) for row in scored["confusion"]} == {("<i>ship", 2), ("(background)", 1)}
    assert scored["worst"] == [{"number": 0, "input": "a.png", "fault": "1 missed"}]
    page = Path("r.html").read_text()
    assert all(f'id="{part}"' in page for part in ("classes", "curves", "confusion", "worst"))
    assert "<i>ship" not in page


def test_cocos_evaluator_scores_the_result_file_alike(program, coco_file):
    spikedet.eval(program, coco_file, coco_results="results.json")
    scored = spikedet.eval(program, coco_file, coco_results="results.json")
    truth = COCO(coco_file)
    evaluator = COCOeval_faster(truth, truth.loadRes("results.json"), "bbox")
    evaluator.run()
    assert list(evaluator.stats[:3]) == pytest.approx([scored.map50_95, scored.map50, scored.map75])


def test_compare_gives_the_figures_of_eval_and_scores_what_does_not_compile(command, model, program, folder):
    wavy = onnx.load(model)
    next(node for node in wavy.graph.node if node.op_type == "Floor").op_type = "Softplus"
    onnx.save(wavy, "<b>.onnx")
    spikedet.compile(model, "small.spk", target="small")
    printed = command(
        "compare", model, "small.spk", "<b>.onnx", "--data", "val", "--json", "c.json", "--report", "c.html"
    )
    default, small, floats = json.loads(Path("c.json").read_text())["models"]
    for row, alone in ((default, spikedet.eval(program, "val")), (small, spikedet.eval("small.spk", "val"))):
        assert (row["map50"], row["weights"]) == (alone.map50, 64 + 8 + 1)
        assert (row["cycles"], row["energy_mj"]) == (alone.summary.mean["cycles"], alone.summary.mean["energy_mj"])
    assert "Softplus" in floats["refusal"] and "cycles" not in floats and "does not compile" in printed
    assert Path("c.html").read_text().count("<circle") == 2 * 5
    assert "<b>.onnx" not in Path("c.html").read_text()
