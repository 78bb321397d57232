"""`power`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.report.files import as_skipped, write_json
from spikedet.report.power import Power
from spikedet.runtime.compilation import as_program
from spikedet.runtime.model_files import files_behind, open_program
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options, takes
from spikedet.sim.power import sign_off
from spikedet.sim.power.fit import Run, fit_prices
from spikedet.sim.power.gates import MAX_SAMPLES, MIN_SAMPLES, SAMPLES, GateLevelCore
from spikedet.sim.power.liberty import Library
from spikedet.sim.simulator import Simulator
from spikedet.spec.program import Program
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.options import SourceOptions
from spikedet.sw.overrides import with_overrides
from spikedet.sw.sources.opening import Data, open_inputs

if TYPE_CHECKING:
    from torch.nn import Module

MAX_FITTED_TILES = 16
SIGN_OFF = guard.Kind("a file for sign-off", None, sign_off.is_ours)
TABLE_HEADING = """\
# Prices in pJ, written by spikedet power for --energy-table. Those of the RAMs and the DRAM are not the library's.
"""


@takes(SourceOptions, "energy_table", "size", "network")
def power(
    program: File | Program | Module,
    inputs: Data,
    *,
    liberty: File,
    output: File | None = None,
    export: File | None = None,
    json: File | None = None,
    clock_gating: bool = True,
    samples: int = SAMPLES,
    progress: Progress = no_progress,
    **options: Any,
) -> Power:
    """Map a program's core to the cells of a Liberty library, and measure the energy of real frames on its gates.

    `inputs` are what `run` takes, and `samples` cycles of each tile are measured.
    `output` is an energy table with prices fitted to this library.
    `export` is a folder for the netlist, its constraints and its activity, which a sign-off tool reads.
    """
    stated = Options(**options)
    if not MIN_SAMPLES <= samples <= MAX_SAMPLES:
        raise SpikedetError(f"The samples of a tile are from {MIN_SAMPLES} to {MAX_SAMPLES:,}, not {samples}.")
    model = ModelSpec.of(open_program(as_program(program, stated, progress)), stated).open(progress)
    assert model.program and model.prices
    host = with_overrides(model.host, stated)
    opened = open_inputs(inputs, host, stated)
    written = [(output, guard.SETTINGS), (json, guard.RESULTS)]
    written += [(Path(export, name), SIGN_OFF) for name in sign_off.FILES] if export else []

    with guard.guarded(written, [*files_behind([program, liberty, *stated.files]), *opened.files]):
        total, library = opened.count(model.shape), Library(Path(liberty))
        model.check_takes(opened, host)
        core = GateLevelCore(model.program.target, library, clock_gating=clock_gating, progress=progress)
        result, runs = Power(core, model.prices), list[Run]()
        simulator = Simulator(model.program)  # It carries a program's state from one time step to the next.
        for item in opened.items(model.shape):
            progress("Measuring", result.frames, total)
            for tile in item.tiles:
                if tile.time_step == 0:
                    simulator.reset()
                named = {**model.program.network.feed(tile.frame), **simulator.state}
                simulator.run(named)
                result.add(measured := core.run(model.program, named, samples, seed=result.tiles))
                runs += [(core, measured)] if output and len(runs) < MAX_FITTED_TILES else []
            result.frames += 1
        result.skipped.update(as_skipped(opened.skipped))
        if output:
            result.fitted = fit_prices(runs, model.prices, keep_shape=True, progress=progress)
            write_file(output, TABLE_HEADING + result.fitted.to_toml())
        if export:
            sign_off.write_sign_off(Path(export), core.netlist, core.target.clock_mhz, result.activity)
        if json:
            write_json(json, result.to_json())
    return result
