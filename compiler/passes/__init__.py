"""Every rewrite of the typed graph, in the order in which they run."""

from collections.abc import Callable, Iterable
from functools import partial

from spikedet.compiler.calibration import Calibration
from spikedet.compiler.clipping import clip_windows
from spikedet.compiler.graph import Graph
from spikedet.compiler.passes.activations import find_conversion, fuse_activations, merge_twins
from spikedet.compiler.passes.channels import make_links_regular, order_channels
from spikedet.compiler.passes.gates import split_coarse_gates
from spikedet.compiler.passes.maxima import compare_wide_values, fire_before_pooling
from spikedet.compiler.passes.outliers import set_outliers_apart
from spikedet.compiler.passes.ties import round_ties_to_even
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.verify import verify_graph

Pass = Callable[[Graph], None]

STRUCTURAL_PASSES: tuple[Pass, ...] = (
    fuse_activations,
    fire_before_pooling,
    merge_twins,
    fuse_activations,
    find_conversion,
    compare_wide_values,
    fuse_activations,
    order_channels,
    make_links_regular,
)
"""These need only the graph, and leave what its outputs compute unchanged."""


def precision_passes(
    window: int, calibration: Calibration, make_quantiser: Callable[[], Quantiser]
) -> tuple[Pass, ...]:
    """List the passes that depend on the user's options and frames. They follow the structural ones."""
    return (
        partial(clip_windows, window=window),
        partial(round_ties_to_even, make_quantiser=make_quantiser),
        partial(split_coarse_gates, make_quantiser=make_quantiser),
        partial(set_outliers_apart, calibration=calibration),
    )


def pass_name(rewrite: Pass) -> str:
    return (rewrite.func if isinstance(rewrite, partial) else rewrite).__name__


def run_passes(graph: Graph, passes: Iterable[Pass]) -> None:
    for rewrite in passes:
        rewrite(graph)
        verify_graph(graph, after=pass_name(rewrite))
