import subprocess
import sys

import numpy as np
import pytest

MISTAKES = {
    "run PROGRAM": "Give images",
    "run PROGRAM gone.png": "no gone.png",
    "run PROGRAM val/a.txt": "as an image",
    "run PROGRAM wrong.npy": "N×1×32×48",
    "run PROGRAM pickled.npy": "np.save",
    "inspect MODEL": "spikedet compile",
    "run val/a.txt val": "not a spikedet program",
    "run val/a.png PROGRAM": "the model's file first",
    "inspect best.safetensors": "a model, not a program",
    "run PROGRAM val --confidence 25": "0 to 1",
    "run PROGRAM val --backend fpga": "--backend",
    "run PROGRAM val --waveform w.vcd": "--backend rtl",
    "run PROGRAM val --names val/a.txt --json val/a.txt": "also an input",
    "run PROGRAM --report val/a.png val/b.png": "Name a .html file",
    "run PROGRAM val --outputs frames.npy": "Name a .npz file",
    "run PROGRAM val --json a --outputs a": "another output",
    "run PROGRAM val --json val": "folder",
    "run PROGRAM val --json val/a.png/x.json": "Cannot write",
    "run PROGRAM val --mean 0.5,0.5,0.5": "one for each channel",
    "run PROGRAM val --decoder gone.py:decode": "gone.py",
    "run PROGRAM val --decoder math:sqrt": "logits",
    "run PROGRAM val --energy-table val/a.txt": "not an energy table",
    "compile MODEL": "--output",
    "compile MODEL -o BARE": "Name a .spk file",
    "compile MODEL -o m.spk --integer-onnx MODEL": "also an input",
    "compile PROGRAM -o m.spk": "a program already",
    "compile best.safetensors -o m.spk": "that `train` wrote",
    "compile MODEL -o m.spk --image mine.bin": "mine.h",
    "compile gone.onnx -o m.spk": "gone.onnx",
    "compile val/a.png -o m.spk": "a.png",
    "compile MODEL -o m.spk --target huge": "default",
    "compile MODEL -o m.spk --mean 103.5": "divisor",
    "eval BARE val": "--decoder",
    "eval MODEL val --csv r.csv": "Compile it first",
    "eval MODEL gone.yaml": "no dataset",
    "eval val/a.txt val": ".safetensors",
    "eval val PROGRAM": "the model's file first",
    "energy PROGRAM val": "spikedet run",
    "train val -o out --set colour=red": "no key 'colour'",
    "train val -o out --set batch": "batch=VALUE",
    "demo gone.png": "gone.png",
    "evaluate": "eval",
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_exits_2_with_its_cause_and_writes_nothing(command, words, program, model, bare_model, folder):
    np.save("wrong.npy", np.zeros((2, 32, 48, 1), np.float32))
    np.save("pickled.npy", np.array([{}]))
    (folder / "mine.h").write_text("int mine(void);")
    before = set(folder.rglob("*"))
    paths = {"PROGRAM": program, "MODEL": model, "BARE": bare_model}
    printed = command(*(paths.get(word, word) for word in words.split()), status=2)
    assert MISTAKES[words] in printed
    assert printed.count("error: ") == 1
    assert set(folder.rglob("*")) == before


def test_training_without_pytorch_says_how_to_get_it(command, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning", None)
    assert "[train]" in command("train", "val", "-o", "out", status=2)


def test_submodules_need_no_import_of_their_own():
    script = "import spikedet; print(spikedet.events.open_recording.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "open_recording\n"


def test_help_loads_no_heavy_library():
    script = "import sys; from spikedet.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "cyclopts" in loaded
    assert not {"numpy", "pydantic", "onnx", "torch"} & set(loaded)
