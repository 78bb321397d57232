"""The few lines that sum up a run, shared by the terminal and the HTML page."""

from typing import NamedTuple

from spikedet.report.formatting import digits, si
from spikedet.report.results import Summary
from spikedet.spec.target import Target


class Line(NamedTuple):
    name: str
    value: str
    remark: str


def describe_target(target: Target) -> str:
    return (
        f"{target.lanes} lanes at {target.clock_mhz:g} MHz (assumed), {target.buffer_bytes / 1024:g} KiB on chip, "
        f"DRAM at {target.dram_bytes_per_cycle} B a cycle after {target.dram_latency} cycles"
    )


def scope(summary: Summary) -> str:
    frames = "one frame" if summary.count == 1 else f"the mean of {summary.count:,} frames"
    if summary.simulated:
        frames += " of simulated events"
    return frames + (f", in {summary.tiles:,} tiles in all" if summary.tiles > summary.count else "")


def verdict(summary: Summary) -> str:
    """Say what the network costs, beside the better of the two int8 designs."""
    energies = summary.mean["energy_mj"]
    rivals = {"a dense array": energies["dense_int8_total"], "an array that skips zeros": energies["sparse_int8_total"]}
    rival = min(rivals, key=rivals.__getitem__)
    ours, theirs = energies["total"], rivals[rival]
    if not theirs:
        comparison = "against"
    elif ours >= 2 * theirs:
        comparison = f"{ours / theirs:.1f} times"
    elif percent := round(100 * (ours / theirs - 1)):
        comparison = f"{abs(percent)}% {'more' if percent > 0 else 'less'} than"
    else:
        comparison = "the same as"
    return (
        f"This network costs a modelled {digits(ours)} mJ a frame, {comparison} its {digits(theirs)} mJ on the better"
        f" int8 design, {rival}."
    )


def brief(summary: Summary) -> str:
    mean = summary.mean
    return f"{si(mean['cycles'])} cycles and {digits(mean['energy_mj']['total'])} mJ for {scope(summary)}"


def front_end(summary: Summary) -> list[Line]:
    """The cost of a learned front end for events, which runs on the host and is in no other figure."""
    cost = summary.mean.get("front_end_cost")
    if not cost or not cost["recurrent_macs"]:
        return []
    work = f"{si(cost['accumulates'])} accumulates and {si(cost['recurrent_macs'] + cost['mask_macs'])} MACs"
    remark = f"modelled from {work} at the paper's prices; on the host, and in no other figure"
    return [Line(f"Front end, {summary.front_end}", f"{digits(cost['energy_mj'])} mJ", remark)]


def counted(summary: Summary) -> list[Line]:
    mean, target = summary.mean, summary.target
    seconds = mean["cycles"] / (target.clock_mhz * 1e6)
    dense_cycles = mean["dense_macs"] / target.lanes
    sparsity = f"{mean['ac_ops'] / mean['dense_macs']:.3f} for each dense MAC" if mean["dense_macs"] else ""
    return [
        Line("Cycles", f"{mean['cycles']:,.0f}", f"{digits(seconds * 1e3)} ms, {digits(1 / seconds)} frames a second"),
        Line("Accumulates", si(mean["ac_ops"]), sparsity),
        Line("Dense MACs", si(mean["dense_macs"]), f"{si(dense_cycles)} cycles on an ideal dense array"),
        Line("DRAM traffic", si(mean["dram_bytes"], "B"), "instructions and weights included"),
        Line("Firing rate", f"{mean['firing_rate']:.1%}", "spikes for each neuron and time step"),
    ]


def describe_board(summary: Summary) -> str:
    cycles, link_bytes = (summary.measured[name] / summary.count for name in ("cycles", "link_bytes"))
    return (
        f"The board on {summary.port} counted {cycles:,.0f} cycles an input, against the simulator's"
        f" {summary.mean['cycles']:,.0f}; the link carried {link_bytes:,.0f} bytes an input."
    )
