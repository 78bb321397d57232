"""What each figure is called and what it means, and how numbers are written, for every kind of report."""

CYCLE_USES = {
    "useful": "accumulates ÷ lanes",
    "imbalance": "ports with no spike to send",
    "narrow": "columns that a layer does not use",
    "firing": "waiting for the neurons or the pipeline",
    "memory": "fetching, loading and storing",
}
ENERGIES = {
    "total": "this core's gates and clocks, its RAMs, and DRAM",
    "arithmetic": "its additions and neuron updates alone",
    "static": "its gates' leakage, which is not in the total",
    "dense_int8_total": "the total with a dense int8 array in its place",
    "sparse_int8_total": "the same with an int8 array that skips zeros",
    "paper": "the paper's protocol: accumulates only",
    "paper_ann": "the paper's baseline: fp32 MACs only",
}


def si(value: float, unit: str = "") -> str:
    """Three significant digits with a prefix: 1.23 M, or 45.6 kB."""
    value = float(f"{value:.3g}")
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{digits(value / size)} {prefix}{unit}"
    return f"{value:.3g} {unit}".strip()


def digits(value: float) -> str:
    """Three significant digits, with no exponent down to a millionth."""
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:,.{max(0, 2 - exponent)}f}" if exponent >= -6 else f"{value:.2e}"


def share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "–"
