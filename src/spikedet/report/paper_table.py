"""An estimate as the table that papers print, for a terminal or for LaTeX."""

from typing import Any

from rich.console import Group
from rich.text import Text

from spikedet.report.formatting import digits, si
from spikedet.report.terminal import table
from spikedet.sim.estimate import Estimate
from spikedet.support.text import printable

HEADERS = ("Layer", "Input", "MACs", "Spikes/input", "Accumulates", "SNN mJ", "ANN mJ")
LATEX_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": r"\textless{}", ">": r"\textgreater{}"}
    | {"[": "{[}", "*": "{*}"}  # at the start of a row, these would continue the \\ before it
)


def render(estimate: Estimate) -> Group:
    title = f"Energy by the paper's protocol (modelled), the mean of {estimate.frames:,} frames"
    return Group(table(title, HEADERS, _rows(estimate), (0, 1)), Text("\n" + _method(estimate)))


def to_latex(estimate: Estimate) -> str:
    """A `tabular` that needs the booktabs package."""
    head, *body, total = (
        " & ".join(printable(cell).translate(LATEX_ESCAPES) for cell in row) + r" \\"
        for row in (HEADERS, *_rows(estimate))
    )
    lines = [r"\begin{tabular}{llrrrrr}", r"\toprule", head, r"\midrule", *body, r"\midrule", total, r"\bottomrule"]
    return "\n".join([f"% spikedet energy. {_method(estimate)}", *lines, r"\end{tabular}", ""])


def _rows(estimate: Estimate) -> list[list[str]]:
    whole = estimate.to_json()
    total: dict[str, Any] = {**whole, "name": "Total", "input": "", "spikes_per_input": None}
    return [
        [
            row["name"],
            row["input"],
            si(row["dense_macs"]),
            "" if row["spikes_per_input"] is None else f"{row['spikes_per_input']:.3f}",
            si(row["ac_ops"]),
            *map(digits, row["energy_mj"].values()),
        ]
        for row in [*whole["layers"], total]
    ]


def _method(estimate: Estimate) -> str:
    spikes = "its set bits" if estimate.coding == "binary" else "v spikes"
    steps = f"Spikes are summed over {estimate.steps} time steps, and the ANN runs once. " * (estimate.steps > 1)
    return (
        f"A value v counts as {spikes}, at {estimate.prices.paper_accumulate.pj:g} pJ an accumulate. Real inputs, and "
        f"the ANN, cost {estimate.prices.paper_mac.pj:g} pJ a MAC. The stem is charged {estimate.stem}. "
        f"{steps}Memory, neurons and element-wise operations are not counted."
    )
