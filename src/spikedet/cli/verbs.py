"""Each verb calls the function of the same name in `spikedet`, and shows its result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import spikedet
from spikedet.cli import options
from spikedet.cli.options import AS_THE_MODEL_SAYS, AS_TRAINED, EVENTS, FILES, Preprocess, Slicing
from spikedet.cli.screen import show, working
from spikedet.spec.errors import SpikedetError

Block = Literal["neuron", "streaming-neuron", "pe", "core"]

app = App(
    "spikedet",
    "Train, compile, simulate and generate hardware for spiking object detectors. Start with: spikedet demo",
    help_format="plaintext",
    default_parameter=Parameter(negative=False),
)


@app.command(sort_key=0)
def demo(image: Path | None = None, *, output: options.Output = Path("demo"), json: options.Json = None) -> None:
    """Find ships with the shipped model on the simulated accelerator.

    Args:
        image: Your own radar image, in place of a synthetic scene.
        output: The folder for the model, its program, the picture, the report and the Verilog.
    """
    from spikedet.sim.report import terminal

    with working() as progress:
        result = spikedet.demo(output, image=image, json=json, progress=progress)
    show(terminal.render(result.run.summary, layers=False), "", *result.remarks, "")
    width = max(len(str(path)) for path in result.files)
    show(*(f"  {path!s:{width}}  {meaning}" for path, meaning in result.files.items()))
    show("", f"Next: spikedet run {output / 'model.spk'} YOUR_IMAGES --pictures found")


@app.command(sort_key=1)
def train(
    data: Path,
    /,
    *,
    output: options.Output,
    model: Literal["t", "n", "s", "m", "l", "x"] | None = None,
    epochs: int | None = None,
    preset: str | None = None,
    spike_budget: float | None = None,
    front_end: Literal["counts", "sda", "sda-continuous", "sda-mtf"] | None = None,
    weights: Path | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    devices: int = 1,
    nodes: int = 1,
    changes: Annotated[list[str] | None, Parameter("--set", metavar="KEY=VALUE")] = None,
    json: options.Json = None,
) -> None:
    """Train a detector on your data. The same command again resumes.

    Args:
        data: A data.yaml, a COCO JSON file or a dataset folder.
        output: The folder for checkpoints, curves and model.onnx.
        model: SpikeDet's scale; t is narrower than n.
        epochs: In place of the preset's.
        preset: laptop (the default on a CPU), ships, or the paper's coco (on a GPU), ssdd, nwpu and gen1.
        spike_budget: The spikes for each synapse that training should reach.
        front_end: For event recordings: counts, unless stated.
        weights: A checkpoint to fine-tune.
        device: What to train on.
        devices: GPUs or processes on this machine.
        nodes: Machines.
        changes: Any other key of the recipe, such as batch=8. May be repeated.
        json: The history of the epochs.
    """
    from spikedet.api.common import check_destinations
    from spikedet.sim.report.files import write_json
    from spikedet.sw.training.recipes import Recipe

    check_destinations([json], [data, weights])
    named = {"model": model, "epochs": epochs, "spike_budget": spike_budget, "front_end": front_end}
    keys: dict[str, Any] = {key: value for key, value in named.items() if value is not None}
    for key, _, value in (change.partition("=") for change in changes or ()):
        if key not in Recipe.model_fields or not value or key in keys:
            raise SpikedetError(f"--set takes KEY=VALUE, each key once. The keys are {', '.join(Recipe.model_fields)}.")
        keys[key] = int(value) if value.isdecimal() else value
    with working() as progress:
        trained = spikedet.train(
            data,
            output,
            preset=preset,
            weights=weights,
            device=device,
            devices=devices,
            nodes=nodes,
            on_step=lambda done, total: progress("Training", done, total),
            on_epoch=lambda epoch: show(_epoch_line(epoch)),
            **keys,
        )
    if json:
        write_json(json, vars(trained))
    show(f"Wrote {trained.checkpoint} and {trained.onnx}.", f"Next: spikedet compile {trained.onnx} -o model.spk")


def _epoch_line(epoch: Any) -> str:
    parts = [f"{name} {loss:.3f}" for name, loss in epoch.losses.items()]
    if epoch.spikes_per_synapse is not None:
        parts.append(f"{epoch.spikes_per_synapse:.3f} spikes a synapse")
    if epoch.map50 is not None:
        parts.append(_scores(epoch))
    return f"Epoch {epoch.epoch} ({epoch.seconds:.0f} s): {', '.join(parts)}"


def _scores(scored: Any) -> str:
    return f"mAP50 {100 * scored.map50:.1f}, mAP50:95 {100 * scored.map50_95:.1f}"


@app.command(sort_key=2)
def export(checkpoint: Path, /, *, output: options.Output, size: options.Size = None) -> None:
    """Write a checkpoint as standard ONNX.

    Args:
        checkpoint: A .safetensors file from `train`.
        output: The .onnx file.
    """
    show(f"Wrote {spikedet.export(checkpoint, output, size=size)}.")


@app.command(sort_key=3)
def compile(
    model: Path,
    /,
    *,
    output: options.Output,
    target: options.TargetName = "default",
    calibrate: Path | None = None,
    window: int = 8,
    size: options.Size = None,
    integer_onnx: Annotated[Path | None, Parameter(group=FILES)] = None,
    image: Annotated[Path | None, Parameter(group=FILES)] = None,
    json: options.Json = None,
    preprocess: Preprocess = AS_THE_MODEL_SAYS,
    names: options.Names = None,
) -> None:
    """Turn an ONNX model into a program for the accelerator.

    Args:
        model: The .onnx file: a spiking network, a quantised one, or a ReLU network with --calibrate.
        output: The .spk program.
        calibrate: A folder of typical images or recordings, or a .npy of frames.
        window: Time steps for each converted activation, from 2 to 8. Fewer trade accuracy for spikes.
        integer_onnx: The compiled network in standard ONNX, which onnxruntime runs to the same outputs.
        image: The program as raw memory, such as model.bin, with the C header model.h beside it.
    """
    from spikedet.sim.report.glossary import si

    with working() as progress:
        compiled = spikedet.compile(
            model,
            output,
            target=target,
            calibrate=calibrate,
            integer_onnx=integer_onnx,
            image=image,
            json=json,
            size=size,
            window=window,
            preprocessing=preprocess.stated(),
            names=names,
            progress=progress,
        )
    facts = compiled.to_json()
    show(
        *compiled.conversion.lines(),
        f"Wrote {output}: {len(facts['layers'])} layers, {si(facts['dense_macs'], 'MACs')}, "
        f"{facts['instructions']:,} instructions, {si(facts['memory_bytes'], 'B')} of external memory.",
    )


@app.command(sort_key=4)
def inspect(file: Path, /, *, json: options.Json = None) -> None:
    """List a program: its target, layers and instructions. Or sum up an event recording.

    Args:
        file: A .spk program, or a recording: .dat, .raw, .aedat4, .bin, .h5, .npy or .npz.
    """
    print(spikedet.inspect(file, json=json))


@app.command(sort_key=5)
def run(
    program: Path,
    /,
    *inputs: Path,
    backend: Literal["sim", "rtl", "board"] = "sim",
    port: str | None = None,
    energy_table: options.EnergyTable = None,
    json: options.Json = None,
    outputs: Annotated[Path | None, Parameter(group=FILES)] = None,
    report: options.Report = None,
    csv: options.Csv = None,
    pictures: Annotated[Path | None, Parameter(group=FILES)] = None,
    video: Annotated[Path | None, Parameter(group=FILES)] = None,
    waveform: Annotated[Path | None, Parameter(group=FILES)] = None,
    waveform_cycles: Annotated[tuple[int, int], Parameter(group=FILES, metavar="FIRST LAST")] = (0, 10_000),
    preprocess: Preprocess = AS_THE_MODEL_SAYS,
    confidence: Annotated[float, Parameter(group=options.BOXES)] = 0.25,
    decoder: options.Decoder = None,
    nms_iou: options.NmsIou = None,
    names: options.Names = None,
    slicing: Slicing = AS_TRAINED,
    step_ms: Annotated[float | None, Parameter(group=EVENTS)] = None,
) -> None:
    """Run a program: detections, cycles, operations and energy.

    Args:
        program: A .spk file from `compile`.
        inputs: Images or event recordings, folders of them, or .npy files of float32 frames, N x C x H x W.
        backend: The fast simulator, the Verilog in Verilator, or an FPGA board.
        port: The board's serial port, such as /dev/ttyUSB0 or COM3; or sim:ulx3s-85f for that board in Verilator.
        outputs: The graph's own outputs, as a .npz.
        pictures: A folder for each image with its boxes.
        video: A recording with its boxes, as .gif, .mp4 or .avi.
        step_ms: From one frame to the next: the window, unless stated.
        waveform: The core's signals as VCD, for one frame on the rtl back end.
        waveform_cycles: The stretch that the waveform covers.
        confidence: The least score of a detection.
    """
    from spikedet.sim.report import terminal

    with working() as progress:
        result = spikedet.run(
            program,
            inputs,
            backend=backend,
            port=port,
            confidence=confidence,
            json=json,
            outputs=outputs,
            report=report,
            csv=csv,
            pictures=pictures,
            waveform=waveform,
            waveform_cycles=waveform_cycles,
            energy_table=energy_table,
            decoder=decoder,
            nms_iou=nms_iou,
            preprocessing=preprocess.stated(),
            names=names,
            video=video,
            slicing=slicing.stated(),
            step_ms=step_ms,
            on_frame=lambda frame: None,
            progress=progress,
        )
    show(terminal.render(result.summary))
    _list_written(json, outputs, report, csv, pictures, video, waveform)
    if result.skipped:
        kept = f"The results of the other {result.summary.count:,} frames are kept."
        raise SpikedetError("\n".join([*result.skipped.values(), kept]))


@app.command(sort_key=6)
def eval(
    model: Path,
    data: Path,
    /,
    *,
    backend: options.Backend = "sim",
    energy_table: options.EnergyTable = None,
    size: options.Size = None,
    json: options.Json = None,
    report: options.Report = None,
    csv: options.Csv = None,
    preprocess: Preprocess = AS_THE_MODEL_SAYS,
    decoder: options.Decoder = None,
    nms_iou: options.NmsIou = None,
    names: options.Names = None,
    slicing: Slicing = AS_TRAINED,
    protocol: Annotated[Literal["gen1", "none"] | None, Parameter(group=EVENTS)] = None,
    noise: Annotated[Literal["random", "background", "mixed"] | None, Parameter(group=EVENTS)] = None,
    noise_level: Annotated[float, Parameter(group=EVENTS)] = 1.0,
) -> None:
    """Score a model on a dataset's validation split; for a program, with its mean cost.

    Args:
        model: A .safetensors checkpoint, a .onnx model or a .spk program.
        data: A data.yaml, a COCO JSON file or a dataset folder.
        protocol: Unless stated, gen1 for data in Gen1's layout and size.
        noise: Add random events, another scene's background, or to each sample one of the two.
        noise_level: Random events for each real one.
    """
    from spikedet.sim.report import terminal

    with working() as progress:
        result = spikedet.eval(
            model,
            data,
            backend=backend,
            json=json,
            report=report,
            csv=csv,
            energy_table=energy_table,
            decoder=decoder,
            nms_iou=nms_iou,
            preprocessing=preprocess.stated(),
            names=names,
            size=size,
            slicing=slicing.stated(),
            protocol=protocol,
            noise=noise,
            noise_level=noise_level,
            progress=progress,
        )
    if result.summary:
        show(terminal.render(result.summary, layers=False, frames=False), "")
    show(f"{_scores(result)}, on {result.images:,} {_scored(result.conditions)}.")
    _list_written(json, report, csv)


@app.command(sort_key=7)
def energy(
    model: Path,
    data: Path,
    /,
    *,
    coding: Literal["binary", "unary"] = "binary",
    stem: Literal["spikes", "macs"] | None = None,
    energy_table: options.EnergyTable = None,
    size: options.Size = None,
    json: options.Json = None,
    csv: options.Csv = None,
    latex: Annotated[Path | None, Parameter(group=FILES)] = None,
    preprocess: Preprocess = AS_THE_MODEL_SAYS,
) -> None:
    """Energy by the paper's protocol, for any model, without compiling it.

    Args:
        model: A .safetensors checkpoint or a .onnx model.
        data: A dataset, whose validation split is used; or images, or a .npy of frames.
        coding: A value v is as many spikes as it has set bits (TE-LIF), or v spikes (SpikeYOLO).
        stem: How pixels are charged. Unless stated: as spikes in binary coding, as MACs in unary.
        latex: The table for a paper.
    """
    from spikedet.sim.report import paper_table

    with working() as progress:
        estimate = spikedet.energy(
            model,
            data,
            coding=coding,
            stem=stem,
            json=json,
            csv=csv,
            latex=latex,
            energy_table=energy_table,
            preprocessing=preprocess.stated(),
            size=size,
            progress=progress,
        )
    show(paper_table.render(estimate))
    _list_written(json, csv, latex)


@app.command(sort_key=8)
def verilog(
    block: Block,
    /,
    *,
    output: options.Output,
    target: options.TargetName = "default",
    window: options.NeuronWindow = 8,
    leak_shift: int = 2,
) -> None:
    """Write the hardware as Verilog.

    Args:
        block: What to write.
        output: The .v file.
        leak_shift: The streaming neuron keeps 1/2^this of its charge at each step.
    """
    with working() as progress:
        progress("Generating Verilog", 0, None)
        spikedet.verilog(block, output, target=target, window=window, leak_shift=leak_shift)
    _list_written(output)


@app.command(sort_key=9)
def synth(
    block: Block,
    /,
    *,
    target: options.TargetName = "default",
    family: Literal["ecp5", "ice40", "xc7"] = "ecp5",
    window: options.NeuronWindow = 8,
    route: bool = False,
    json: options.Json = None,
) -> None:
    """Count the hardware's FPGA resources with Yosys.

    Args:
        block: What to synthesise.
        family: The kind of FPGA.
        route: Also place and route on an ECP5, for the clock rate.
    """
    with working() as progress:
        result = spikedet.synth(
            block, target=target, family=family, window=window, route=route, json=json, progress=progress
        )
    show(
        f"{block} on {family}: {_resources(result)}",
        f"Counted in Yosys's netlist: {result.units}.",
    )
    if result.fmax_mhz:
        show(f"Routed for {result.fmax_mhz:.1f} MHz on an {result.device}, by nextpnr's timing model.")
    _list_written(json)


@app.command(sort_key=10)
def bitstream(
    *, board: str, output: options.Output, target: str | None = None, seed: int = 1, json: options.Json = None
) -> None:
    """Build an FPGA board's bitstream with open tools. It runs every program for its target.

    Args:
        board: ulx3s-85f.
        output: The folder for the bitstream, its target and the tools' logs.
        target: Another core or clock than the board's own, by name or as a TOML file.
        seed: Of the placer. Another one may meet the clock where this one does not.
    """
    with working() as progress:
        result = spikedet.bitstream(board, output, target=target, seed=seed, json=json, progress=progress)
    show(
        f"{result.board}: {_resources(result)}",
        f"Clocked at {result.clock_mhz:g} MHz; by nextpnr's timing model it reaches {result.fmax_mhz:.1f} MHz.",
    )
    _list_written(result.file, result.target_file, json)
    show(f"Next: load it, and: spikedet compile model.onnx -o model.spk --target {result.target_file}")


@app.command(sort_key=11)
def simulate_events(
    data: Path,
    /,
    *,
    output: options.Output,
    duration_ms: float | None = None,
    speed: float | None = None,
    contrast: float | None = None,
    noise_hz: float | None = None,
    seed: int = 0,
) -> None:
    """Move a dataset's images past a simulated event camera, into a dataset of recordings.

    Args:
        data: A data.yaml, a COCO JSON file or a dataset folder.
        output: A new folder.
        duration_ms: Of each recording: 80, unless stated.
        speed: The mean of the images, in pixels a second: 100.
        contrast: The change of log brightness that makes an event: 0.2.
        noise_hz: Random events a second at each pixel: 0.5.
        seed: Of the motions and the noise.
    """
    stated = {"duration_ms": duration_ms, "speed": speed, "contrast": contrast, "noise_hz": noise_hz}
    sensor = {key: value for key, value in stated.items() if value is not None}
    with working() as progress:
        events = spikedet.simulate_events(data, output, seed=seed, progress=progress, **sensor)
    show(f"Wrote {events:,} simulated events to {output}.", f"Next: spikedet train {output} --front-end sda -o run")


def _scored(conditions: Mapping[str, Any]) -> str:
    if not conditions:
        return "images"
    noise = f", with {conditions['noise']} noise" if "noise" in conditions else ""
    protocol = ", by Gen1's protocol" if conditions["protocol"] == "gen1" else ""
    return f"windows of {'simulated ' * conditions['simulated']}events{noise}{protocol}"


def _resources(result: Any) -> str:
    return (
        f"{result.luts:,} LUTs, {result.flip_flops:,} flip-flops, "
        f"{result.block_rams:,} block RAMs, {result.dsps:,} DSP blocks."
    )


def _list_written(*paths: Path | None) -> None:
    if any(paths):
        show(f"Wrote {', '.join(str(path) for path in paths if path)}.")
