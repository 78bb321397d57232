"""The verb that draws where a network looks."""

import statistics
from pathlib import Path

import spikedet
from spikedet.cli import options
from spikedet.cli.screen import show, show_written, working
from spikedet.support.errors import SpikedetError


def eigencam(
    model: Path,
    /,
    *inputs: Path,
    output: options.Folder,
    layer: str | None = None,
    labelled: bool = False,
    size: options.Size = None,
    json: options.Json = None,
    preprocessing: options.Preprocess | None = None,
    decoding: options.Decoding | None = None,
) -> None:
    """Draw EigenCAM heat maps, which show where a network looks.

    Args:
        model: A checkpoint, a program or an ONNX model.
        inputs: Images, or folders of them.
        output: The folder for the pictures.
        layer: The layer to draw, which is the end of the last attention unless stated.
        labelled: The input is a dataset. Draw its validation split, and measure the heat inside its boxes.
    """
    if labelled and len(inputs) != 1:
        raise SpikedetError("With --labelled, give one dataset.")
    with working() as progress:
        drawn = spikedet.eigencam(
            model,
            inputs[0] if labelled else inputs,
            output,
            layer=layer,
            labelled=labelled,
            size=size,
            json=json,
            progress=progress,
            preprocessing=preprocessing and preprocessing.stated(),
            **options.keywords(decoding),
        )
    show(f"The heat is that of the layer {drawn[0].layer}.")
    if shares := [each.heat_in_boxes for each in drawn if each.heat_in_boxes is not None]:
        show(f"In a mean image, {statistics.fmean(shares):.1%} of it lies inside the labelled boxes.")
    show_written(output, json)
