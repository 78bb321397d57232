"""The shipped model, which finds ships in radar images."""

from pathlib import Path

NAME = "ships"
SHIPPED_ONNX = Path(__file__).with_name("ssdd.onnx")
SHIPPED_CHECKPOINT = Path(__file__).with_name("ssdd.safetensors")


def names_shipped(name: Path | str) -> bool:
    """A user's own file of that name comes first."""
    return str(name) == NAME and not Path(name).is_file()
