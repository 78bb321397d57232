"""Programs against a plain int8 accelerator, side by side, as a Markdown table.

    python benchmarks/core_figures.py --case ssdd.spk ssdd.onnx DATA --case s.spk s.onnx photos [--frames 50]

DATA is a dataset, whose validation split is used, or a folder of images. Figures are means over images; an image
that is cut into tiles costs all of them, here and on the plain accelerator. That one is an ideal dense array with as
many lanes, which reads and writes every Conv's tensors and weights once, at a byte each.
"""

import argparse
import math
from pathlib import Path

import onnx

import spikedet
from spikedet.report.formatting import digits, share, si
from spikedet.spec.host import host_of
from spikedet.spec.program_file import load_program
from spikedet.sw.sources.opening import open_inputs

PJ_PER_MAC, PJ_PER_BYTE = 0.456, 162.5


def unfused_bytes(path, input_shape):
    """The input, weights and output of every Conv, from the model's own shapes."""
    model = onnx.load(path)
    graph = model.graph
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    frame = next(value for value in graph.input if value.name not in shapes)
    for dimension, size in zip(frame.type.tensor_type.shape.dim, input_shape, strict=True):
        dimension.dim_value = size
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
    names = [name for node in graph.node if node.op_type == "Conv" for name in (*node.input[:2], node.output[0])]
    if unknown := [name for name in names if not shapes.get(name) or not all(shapes[name])]:
        raise SystemExit(f"{path}: ONNX cannot infer the shape of {unknown[0]}.")
    return sum(math.prod(shapes[name]) for name in names)


def figures(program_file, model, data, frames):
    program = load_program(program_file)
    plain_bytes = unfused_bytes(model, program.network.inputs[0].shape)
    files = [source.image for source in open_inputs(data, host_of(program), split="val").sources]
    count = min(frames or len(files), len(files))
    spread = [files[number * len(files) // count] for number in range(count)]
    summary = spikedet.run(program, spread, on_frame=lambda frame: None).summary
    mean, target = summary.mean, program.target
    cycles, energy = mean["cycles"], mean["energy_mj"]
    dense_cycles = mean["dense_macs"] / target.lanes
    plain_bytes *= summary.tiles / summary.count
    plain_mj = (PJ_PER_MAC * mean["dense_macs"] + PJ_PER_BYTE * plain_bytes) * 1e-9
    return {
        "Images (tiles)": f"{summary.count:,} ({summary.tiles:,})",
        "Lanes": target.lanes,
        "Dense MACs": si(mean["dense_macs"]),
        "Accumulates for each dense MAC": digits(mean["ac_ops"] / mean["dense_macs"]),
        "Cycles": si(cycles),
        "Frames a second": f"{digits(target.clock_mhz * 1e6 / cycles)} at {target.clock_mhz:g} MHz",
        "Cycles of the ideal dense array": si(dense_cycles),
        "**Cycles ÷ those**": f"**{digits(cycles / dense_cycles)}**",
        **{f"Cycles, {use}": share(part, cycles) for use, part in mean["cycles_by_use"].items()},
        "DRAM traffic": si(mean["dram_bytes"], "B"),
        "Unfused bytes": si(plain_bytes, "B"),
        "**Traffic ÷ those**": f"**{digits(mean['dram_bytes'] / plain_bytes)}**",
        "`paper` energy": f"{digits(energy['paper'])} mJ",
        "`total` energy": f"{digits(energy['total'])} mJ",
        "Plain int8 accelerator": f"{digits(plain_mj)} mJ",
        "**`total` ÷ that**": f"**{digits(energy['total'] / plain_mj)}**",
        "`dense_int8_total`": f"{digits(energy['dense_int8_total'])} mJ",
        "**`total` ÷ `dense_int8_total`**": f"**{digits(energy['total'] / energy['dense_int8_total'])}**",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--case", nargs=3, type=Path, action="append", required=True, metavar=("SPK", "ONNX", "DATA"))
    parser.add_argument("--frames", type=int, help="at most so many images of each case, evenly spread")
    options = parser.parse_args()
    columns = [figures(*case, options.frames) for case in options.case]
    rows = [["", *(case[0].stem for case in options.case)], ["---"] * (len(columns) + 1)]
    rows += [[name, *(column[name] for column in columns)] for name in columns[0]]
    for row in rows:
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
