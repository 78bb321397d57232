"""A training run, from a dataset to the files in its folder."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from lightning.fabric import Fabric
from torch import nn

from spikedet.spec.host import Host
from spikedet.support.display import Displayed, Tables
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replaced_together
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data import Dataset
from spikedet.sw.tasks.choosing import task_type
from spikedet.sw.tasks.scores import Scores
from spikedet.sw.tasks.task import Forward
from spikedet.sw.training.checkpoint import (
    DESCRIPTION_ATTRIBUTE,
    Checkpoint,
    Description,
    Epoch,
    score_texts,
    with_numpy,
)
from spikedet.sw.training.cost_budget import MeasureCost, next_spike_budget, note_missed_budgets
from spikedet.sw.training.curves import make_loggers, write_curves
from spikedet.sw.training.dead_channels import DeadChannels, disconnect_dead_channels
from spikedet.sw.training.devices import best_precision, find_device, keep_freed_memory
from spikedet.sw.training.export import export_network
from spikedet.sw.training.folder import RunFolder
from spikedet.sw.training.plan import Plan, make_plan
from spikedet.sw.training.trainer import Trainer

Validate = Callable[[Forward, tuple[int, ...], Host, Dataset], Scores | None]

FEWEST_BATCHES = 16  # A channel counts as dead only after an epoch's pictures, and at least this many batches.


@dataclass(frozen=True, repr=False)
class Trained(Displayed):
    onnx: Path
    checkpoint: Path
    history: tuple[Epoch, ...]
    choices: Mapping[str, Any]
    dead_channels: Mapping[str, DeadChannels]
    cost: Mapping[str, float]  # This is measured only under a budget in cycles or energy.
    scores: Mapping[str, float]  # These are the saved model's, which rounding and dead channels can move.

    def score_texts(self) -> list[str]:
        return score_texts(self.scores)

    def to_json(self) -> dict[str, Any]:
        dead = {name: count._asdict() for name, count in self.dead_channels.items()}
        return {**vars(self), "dead_channels": dead}

    def _line(self) -> str:
        return ", ".join([str(self.onnx), f"{len(self.history)} epochs", *self.score_texts()])

    def _tables(self) -> Tables:
        epochs = [epoch.figures() for epoch in self.history]
        layers = [{"layer": name, **count._asdict()} for name, count in self.dead_channels.items()]
        return {"epochs": epochs.__iter__, "dead_channels": layers.__iter__}


def train(
    data: Path | str,
    output: Path | str,
    *,
    validate: Validate,
    measure_cost: MeasureCost,
    on_dataset: Callable[[Dataset], object],
    model: str | nn.Module | None,
    preset: str | None,
    weights: Path | str | None,
    teacher: Path | str | None,
    device: str,
    devices: int,
    nodes: int,
    loggers: Sequence[Any],
    progress: Progress,
    on_start: Callable[[Mapping[str, Any]], None],
    on_epoch: Callable[[Epoch], None],
    changes: dict[str, Any],
) -> Trained:
    """Do the work of `spikedet.train`. `changes` are keys of the recipe, where None leaves the preset's value."""
    folder, device = RunFolder(Path(output)), find_device(device, devices, nodes)
    plan = make_plan(data, model, preset, weights, teacher, changes, on_dataset, device)
    batch = plan.description.recipe.batch
    if batch % (devices * nodes) or batch < 2 * devices * nodes:
        raise SpikedetError(
            f"A batch of {batch} does not give {devices * nodes} devices an equal share of at least 2 pictures. "
            "Change `batch`."
        )

    keep_freed_memory()
    fabric = Fabric(
        accelerator=device,
        devices=devices,
        num_nodes=nodes,
        strategy="ddp" if devices * nodes > 1 else "auto",
        precision=best_precision(device),  # type: ignore[arg-type]
        loggers=make_loggers(loggers, folder.path),
    )
    with ExitStack() as stack:
        if fabric.node_rank == fabric.local_rank == 0:
            stack.enter_context(folder.held())
        earlier = folder.earlier_run(plan.description)
        fabric.launch()
        trainer = Trainer(fabric, plan.network, plan.pictures(), task_type(plan.description.host), plan.teacher)
        choices = plan.choices(trainer.steps) | {"device": device, "precision": fabric.strategy.precision.precision}
        if fabric.is_global_zero:
            on_start(choices)
        for logger in fabric.loggers:
            with suppress(NotImplementedError):  # The CSV logger keeps only figures.
                logger.log_hyperparams(plan.description.recipe.model_dump() | choices)
            stack.callback(logger.finalize, "finished")

        run = _Run(plan, folder, trainer, validate, measure_cost, plan.description)
        if earlier:
            run.resume(earlier)
        run.train(progress if fabric.is_global_zero else no_progress, on_epoch)
        dead, cost = run.finish(progress) if fabric.is_global_zero else ({}, {})
        scores = run.score() if fabric.is_global_zero else {}
        plan.network.load_state_dict(fabric.broadcast(trainer.average.network.cpu().state_dict()))
    if hasattr(plan.network, DESCRIPTION_ATTRIBUTE):  # A loaded module has now learnt this run's classes.
        setattr(plan.network, DESCRIPTION_ATTRIBUTE, run.description)
    return Trained(folder.onnx, folder.model, run.description.history, choices, dead, cost, scores)


@dataclass
class _Run:
    plan: Plan
    folder: RunFolder
    trainer: Trainer
    validate: Validate
    measure_cost: MeasureCost
    description: Description

    def resume(self, earlier: Checkpoint) -> None:
        earlier.network(self.trainer.average.network)
        self.description = earlier.description
        self.trainer.restore(earlier.groups, len(self.description.history))

    def train(self, progress: Progress, on_epoch: Callable[[Epoch], None]) -> None:
        trainer, fabric = self.trainer, self.trainer.fabric
        for number in range(len(self.description.history), trainer.recipe.epochs):
            if trainer.budget:
                trainer.budget.budget = next_spike_budget(trainer.recipe, self.description.history)
            epoch = trainer.run_epoch(number, progress)
            if fabric.is_global_zero:
                epoch = self._save(epoch)
                fabric.log_dict(epoch.figures(), (number + 1) * trainer.pictures.steps_per_epoch)
                on_epoch(epoch)
            self.description = fabric.broadcast(self.description)

    def finish(self, progress: Progress) -> tuple[dict[str, DeadChannels], Mapping[str, float]]:
        """Round the moving average, remove its dead channels, and write it unless an earlier call did."""
        trainer, folder, network, batches = (
            self.trainer,
            self.folder,
            self.trainer.average.network,
            self.trainer.batches,
        )
        progress("Removing dead channels and exporting", 0, None)
        trainer.round_average()
        count = max(trainer.pictures.steps_per_epoch * batches.passes, FEWEST_BATCHES)
        whole_frames = batches.before(trainer.steps, count // 4, whole_frames=True) if self.plan.framing.cropped else ()
        dead = disconnect_dead_channels(network, chain(batches.before(trainer.steps, count), whole_frames))
        if not folder.model.exists():
            Checkpoint(folder.model, self.description, {"model": network.state_dict()}).save()
        if not folder.onnx.exists():
            export_network(network, self.description, folder.onnx)
        recipe = trainer.recipe
        cost = self.measure_cost(folder.onnx, recipe.target, self.plan.dataset) if recipe.cost_budgets else {}
        note_missed_budgets(recipe, self.description.history[-1], cost)
        return dead, cost

    def score(self) -> dict[str, float]:
        """Score the moving average as it is now, on the validation split."""
        scores = self.validate(*with_numpy(self.trainer.average.network, self.description), self.plan.dataset)
        return {key: scores.figures[key] for key in scores.headline} if scores else {}

    def _save(self, epoch: Epoch) -> Epoch:
        """Add what is due to be measured to the epoch, and write the folder's files."""
        folder, history, network = self.folder, self.description.history, self.trainer.average.network
        best = max((earlier.accuracy or 0 for earlier in history), default=0)
        with replaced_together([folder.best, folder.last, folder.history, folder.curves]):
            with self.trainer.average_rounding.applied():
                epoch = epoch.model_copy(update=self._measure(epoch.epoch))
                self.description = self.description.model_copy(update={"history": (*history, epoch)})
                if epoch.accuracy is not None and epoch.accuracy >= best:
                    Checkpoint(folder.best, self.description, {"model": network.state_dict()}).save()
            write_curves(self.description.history, folder.history, folder.curves)
            Checkpoint(folder.last, self.description, self.trainer.state()).save()
        return epoch

    def _measure(self, epoch: int) -> dict[str, float]:
        recipe, network = self.description.recipe, self.trainer.average.network
        due = epoch * recipe.validations // recipe.epochs > (epoch - 1) * recipe.validations // recipe.epochs
        figures = self.score() if due else {}
        if recipe.cost_budgets:
            with tempfile.TemporaryDirectory() as scratch:
                onnx = export_network(network, self.description, Path(scratch, "model.onnx"))
                figures |= self.measure_cost(onnx, recipe.target, self.plan.dataset)
        return figures
