"""Runs a detector's C runtime on a simulated RISC-V system, and holds its boxes against those of `spikedet run`.

pip install litex pythondata-cpu-vexriscv ziglang
python examples/riscv/run.py model.spk image.jpg -o riscv
"""

import argparse
import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
from litex.soc.integration.export import get_csr_json
from soc import CORE_BASE, RAM_BASE, build_soc

import spikedet
from spikedet.sim.rtl import verilator
from spikedet.sw.data.images import read_image

HERE = Path(__file__).parent.absolute()
CONFIDENCE = 0.25
SPARE_BYTES = 2**19  # for the firmware and its stack
CYCLES_PER_PIXEL = 1000  # The processor is given this long, beside the core's own time.
ZIG = [sys.executable, "-m", "ziglang"]  # It brings a C compiler and a linker for RISC-V, with no need of root.


def build_firmware(folder: Path, defines: dict[str, object], ram_bytes: int) -> np.ndarray:
    """Return the memory's words as the processor finds them."""
    host = folder / "package" / "host"
    sources = [HERE / "start.S", HERE / "firmware.c", *sorted(host.glob("spikedet_*.c"))]
    flags = ["-target", "riscv32-freestanding", "-mcpu=generic_rv32+m", "-O2", "-ffreestanding", f"-I{host}", "-I."]
    flags += [f"-D{name}={value}" for name, value in defines.items()]
    subprocess.run(
        [*ZIG, "cc", *flags, "-T", HERE / "firmware.ld", *sources, "-o", "firmware.elf"], cwd=folder, check=True
    )
    subprocess.run([*ZIG, "objcopy", "-O", "binary", "firmware.elf", "firmware.bin"], cwd=folder, check=True)
    return np.frombuffer((folder / "firmware.bin").read_bytes().ljust(ram_bytes, b"\0"), "<u4")


def run_on_riscv(program: Path, image: Path, folder: Path) -> str:
    """Return what the system printed."""
    package = spikedet.package(program, image, folder / "package")
    about = json.loads((package.folder / "host" / "spikedet_net.json").read_text())
    if package.task != "detect" or not package.takes_images:
        sys.exit("This firmware is for a detector of images with SpikeDet's head. Change firmware.c for another model.")
    pixels = read_image(image, about["inputs"][0]["channels"])
    (folder / "pixels.bin").write_bytes(pixels.tobytes())

    ram_bytes = 1 << (package.memory_bytes + pixels.size + SPARE_BYTES).bit_length()
    bus_bits = 8 * spikedet.inspect(program).program.target.bus_bytes
    soc = build_soc(package.top, bus_bits, ram_bytes)
    system = soc.platform.get_verilog(soc, name="soc")
    soc.cpu.add_sources(soc.platform, soc.cpu.variant)
    uart = json.loads(get_csr_json(soc.csr_regions))["csr_registers"]

    defines: dict[str, object] = dict(zip(("HEIGHT", "WIDTH", "CHANNELS"), pixels.shape, strict=True))
    defines |= {name.upper(): uart[name]["addr"] for name in ("uart_rxtx", "uart_txfull")}
    defines |= {"CORE_BASE": CORE_BASE, "RAM_END": RAM_BASE + ram_bytes, "CONFIDENCE": f"{CONFIDENCE}f"}
    words = build_firmware(folder, defines | {"MODEL_MEMORY_BYTES": package.memory_bytes}, ram_bytes)
    for name, content in system.data_files.items():
        (folder / name).write_text(words.byteswap().tobytes().hex("\n", 4) if "main_ram" in name else content)

    sources = [*(Path(source[0]) for source in soc.platform.sources), *sorted((package.folder / "rtl").glob("*.v"))]
    # LiteX dates its comments, which would have Verilator build the same system anew for each run.
    undated = [line for line in system.main_source.splitlines() if not line.startswith("//")]
    verilog = "\n".join([*undated, *(path.read_text() for path in dict.fromkeys(sources))])
    print("Building the system with Verilator, unless an earlier run has.", file=sys.stderr)
    simulation = verilator.build(verilog, "soc", (HERE / "simulate.cpp").read_text())
    frame = about["inputs"][0]["height"] * about["inputs"][0]["width"]
    limit = (4 + 2 * pixels.size // frame) * (about["cycle_limit"] + CYCLES_PER_PIXEL * frame) + 10**8
    return subprocess.run([simulation, str(limit)], cwd=folder, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("riscv"), help="a folder for what is built")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)  # LiteX tells of every step.

    printed = run_on_riscv(arguments.program, arguments.image, arguments.output.absolute())
    print(f"The RISC-V processor printed:\n{printed}")
    expected = spikedet.run(arguments.program, arguments.image, confidence=CONFIDENCE).frames[0].detections
    print("`spikedet run` finds:")
    for each in expected:
        print("box", *(f"{number:.3f}" for number in (*each.box, each.score)), each.label)

    rows = [line.split(maxsplit=6)[1:] for line in printed.splitlines() if line.startswith("box ")]
    finished = "the system took" in printed and not printed.startswith("error")
    # `spikedet run` rounds a box to hundredths of a pixel, and the firmware to thousandths.
    same = [row[5] for row in rows] == [each.label for each in expected] and np.allclose(
        [list(map(float, row[:5])) for row in rows], [(*each.box, each.score) for each in expected], rtol=0, atol=0.006
    )
    print("\nThey are the same." if finished and same else "\nTHEY DIFFER.")
    sys.exit(not (finished and same))


if __name__ == "__main__":
    main()
