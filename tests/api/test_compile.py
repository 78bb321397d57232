from pathlib import Path

import spikedet


def test_a_dataset_calibrates_with_its_training_split(bare_model, folder):
    Path("data.yaml").write_text("train: val\nval: gone\nnames: [ship]\n")
    report = spikedet.compile(bare_model, calibrate="data.yaml").conversion
    assert (report.calibration_frames, report.held_out_frames) == (1, 1)


def test_a_memory_image_replaces_its_own_earlier_header(model, folder):
    for target in ("default", "small"):
        program = spikedet.compile(model, target=target, image="m.bin").program
    assert f"SIGNATURE {program.target.signature}u" in Path("m.h").read_text()
