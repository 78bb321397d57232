"""Each verb calls the function of the same name in `spikedet`, and shows its result."""

from collections.abc import Callable

from cyclopts import App, Parameter

from spikedet.cli import compare, eigencam, hardware, measure, models, sweep, train

VERBS: tuple[Callable[..., None], ...] = (
    measure.demo,
    train.train,
    models.export,
    models.compile,
    models.inspect,
    measure.run,
    measure.eval,
    compare.compare,
    eigencam.eigencam,
    measure.energy,
    measure.power,
    sweep.explore,
    hardware.verilog,
    hardware.package,
    hardware.synth,
    hardware.bitstream,
    models.simulate_events,
)

app = App(
    "spikedet",
    "Train, compile, simulate and generate hardware for spiking object detectors. Start with: spikedet demo",
    help_format="plaintext",
    default_parameter=Parameter(negative=False),
)
for position, verb in enumerate(VERBS):
    app.command(verb, sort_key=position)
