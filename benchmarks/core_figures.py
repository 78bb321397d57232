"""Programs beside the same networks on the two int8 arrays, as a Markdown table.

    python benchmarks/core_figures.py --case ssdd.spk DATA --case s.spk photos [--frames 50]

DATA is a dataset, whose validation split is used, or a folder of images. Figures are means over images, and an image
that is cut into tiles costs all of them.
"""

import argparse
from pathlib import Path

import spikedet
from spikedet.report.formatting import digits, share, si
from spikedet.spec.host import host_of
from spikedet.spec.program_file import load_program
from spikedet.sw.sources.opening import open_inputs


def figures(program_file, data, frames):
    program = load_program(program_file)
    files = [source.image for source in open_inputs(data, host_of(program), split="val").sources]
    count = min(frames or len(files), len(files))
    spread = [files[number * len(files) // count] for number in range(count)]
    summary = spikedet.run(program, spread, on_frame=lambda frame: None).summary
    mean, target = summary.mean, program.target
    cycles, energy = mean["cycles"], mean["energy_mj"]
    dense_cycles = mean["dense_macs"] / target.lanes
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
        **{f"`{name}` energy": f"{digits(energy[name])} mJ" for name in ("total", "static", "paper")},
        **{
            f"**`total` ÷ `{name}`**": f"**{digits(energy['total'] / energy[name])}**"
            for name in ("sparse_int8_total", "dense_int8_total")
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--case", nargs=2, type=Path, action="append", required=True, metavar=("SPK", "DATA"))
    parser.add_argument("--frames", type=int, help="at most so many images of each case, evenly spread")
    options = parser.parse_args()
    columns = [figures(*case, options.frames) for case in options.case]
    rows = [["", *(case[0].stem for case in options.case)], ["---"] * (len(columns) + 1)]
    rows += [[name, *(column[name] for column in columns)] for name in columns[0]]
    for row in rows:
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
