"""The training loop, on Lightning Fabric, which supplies devices, mixed precision and DDP."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.nn.budget import FREE_RATE, SpikeBudget, count_spikes
from spikedet.sw.nn.front_ends import without_front_end
from spikedet.sw.nn.neuron import has_neurons
from spikedet.sw.tasks.task import Task
from spikedet.sw.training.augment import Pictures
from spikedet.sw.training.batches import Batches
from spikedet.sw.training.checkpoint import Epoch
from spikedet.sw.training.dead_channels import Thresholds
from spikedet.sw.training.distillation import distillation_loss
from spikedet.sw.training.optimizer import MovingAverage, apply_schedule, make_optimizers
from spikedet.sw.training.rounding import WeightRounding
from spikedet.sw.training.task_loss import task_loss

GRADIENT_LIMIT = 10.0
FEWEST_BATCHES, MOST_BATCHES = 8, 64  # Batch-norm statistics are measured on this many.


class Trainer:
    """One network with its optimisers, moving average, spike budget and teacher.

    In the last steps the network settles: batch norms keep fixed statistics, the weights are rounded as the core will
    hold them, and some steps see whole frames. It thus ends its training as it will be used.
    """

    def __init__(
        self, fabric: Fabric, network: nn.Module, pictures: Pictures, task: type[Task], teacher: nn.Module | None = None
    ) -> None:
        self.fabric, self.pictures, self.recipe, self.task = fabric, pictures, pictures.recipe, task
        self.batches = Batches(fabric, pictures)
        self.steps = self.batches.steps

        self.network = fabric.to_device(network.train().to(memory_format=torch.channels_last))  # type: ignore[call-overload]
        mixed = fabric.strategy.precision.precision == "bf16-mixed"
        optimizers = make_optimizers(self.network, self.recipe, torch.bfloat16 if mixed else torch.float32)
        self.model, *self.optimizers = fabric.setup(self.network, *optimizers)
        self.average = MovingAverage(self.network, self.recipe.ema_decay)
        self.teacher = None if teacher is None else fabric.to_device(teacher).eval()
        budget = SpikeBudget(self.recipe.spike_budget, self.steps * self.batches.passes).to(fabric.device)
        self.budget = budget if self.recipe.budgeted else None
        self.rounding, self.average_rounding = self._rounding(self.network), self._rounding(self.average.network)
        self.average_rounding.steps = self.rounding.steps
        self.thresholds = Thresholds(self.network, self.recipe.highest_threshold)

    def run_epoch(self, epoch: int, progress: Progress = no_progress) -> Epoch:
        started = time.monotonic()
        terms: dict[str, list[Tensor]] = defaultdict(list)
        steps = range(epoch * self.pictures.steps_per_epoch, (epoch + 1) * self.pictures.steps_per_epoch)
        # Dropout, too, then does the same in a resumed run.
        torch.manual_seed(hash((self.recipe.seed, epoch, self.fabric.global_rank)))
        batches, passes = self.batches.of_steps(steps), self.batches.passes
        for step in steps:
            if step == self.batches.settling_step:
                self._start_settling()
            with self.rounding.applied():
                for part in range(passes):
                    with self.fabric.no_backward_sync(self.model, enabled=part < passes - 1):
                        for name, term in self.learn(*next(batches), step * passes + part).items():
                            terms[name].append(term)
            self.update(step)
            progress("Training", step + 1, self.steps)
        means: Any = self.fabric.all_reduce({name: torch.stack(each).mean() for name, each in terms.items()})
        means = {name: float(mean) for name, mean in means.items()}
        if not all(weights.isfinite().all() for weights in self.network.parameters()):
            raise SpikedetError(f"Training diverged in epoch {epoch + 1}. Start again with a lower learning_rate.")
        if steps.stop <= self.batches.settling_step:
            self._measure_statistics(steps.stop, len(steps) // 8)
        spikes = means.pop("spikes", None)
        return Epoch(epoch=epoch + 1, seconds=time.monotonic() - started, losses=means, spikes_per_synapse=spikes)

    def learn(self, frames: Tensor, targets: Any, number: int) -> dict[str, Tensor]:
        """Make one forward and backward pass, which is the run's `number`th."""
        free_rate = min(FREE_RATE, self.budget.budget / 5) if self.budget else 0
        with count_spikes(self.network, free_rate) if self.budget else nullcontext() as count:
            outputs = self.model(frames)
        last_epoch = number // self.batches.passes >= self.steps - self.pictures.steps_per_epoch
        terms = task_loss(self.task, self.recipe, outputs, targets, frames.shape[2], last_epoch)
        if self.teacher is not None:
            with torch.no_grad(), self.fabric.autocast():
                taught = self.teacher(frames)
            terms["teacher"] = self.recipe.distillation * distillation_loss(outputs, taught)
        loss = torch.stack(list(terms.values())).sum()
        if self.budget and count and self.batches.shows_whole_frames(number // self.batches.passes):
            loss = loss + self.budget.integral * count.per_synapse  # Frames are quieter, and would mislead it.
        elif self.budget and count:
            terms["spikes"] = count.per_synapse
            loss = loss + self.budget(terms["spikes"], number)
        # The paper's learning rates go with a loss that is summed over the batch.
        self.fabric.backward(loss * self.recipe.batch / self.batches.passes)
        return {name: term.detach() for name, term in terms.items()}

    def update(self, step: int) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_LIMIT)
        for optimizer in self.optimizers:
            apply_schedule(optimizer, self.recipe, step, self.steps)
            optimizer.step()
            optimizer.zero_grad()
        self.thresholds.hold()
        self.average.update(step)

    def round_average(self) -> None:
        """Round the moving average for good, at the end of the run."""
        if self._rounds and not self.rounding.steps:
            self.average_rounding.choose_steps()
        self.average_rounding.round()

    def state(self) -> dict[str, Mapping[str, Tensor]]:
        state: dict[str, Mapping[str, Tensor]] = {name: part.state_dict() for name, part in self._modules().items()}
        for number, optimizer in enumerate(self.optimizers):
            slots = optimizer.state_dict()["state"]
            state[f"optimizer{number}"] = {
                f"{index}.{key}": slots[index][key] for index in slots for key in slots[index]
            }
        return state | {"rounding": self.rounding.steps}

    def restore(self, state: Mapping[str, Mapping[str, Tensor]], epochs: int) -> None:
        for name, part in self._modules().items():
            part.load_state_dict(state[name])
        for number, optimizer in enumerate(self.optimizers):
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            slots: dict[int, dict[str, Tensor]] = {}
            for name, tensor in state.get(f"optimizer{number}", {}).items():
                index, key = name.split(".")
                # Fused optimisers need their state laid out in memory as the parameter is.
                laid_out = torch.empty_like(parameters[int(index)]).copy_(tensor) if tensor.dim() else tensor
                slots.setdefault(int(index), {})[key] = laid_out
            optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})
        if epochs * self.pictures.steps_per_epoch > self.batches.settling_step:
            self._settle_on(state.get("rounding", {}))

    @property
    def _rounds(self) -> bool:
        """A network without TE-LIF neurons is left to the compiler's quantiser, unless it is to have fewer bits."""
        return has_neurons(without_front_end(self.network)) or self.recipe.weight_bits < 8

    def _rounding(self, network: nn.Module) -> WeightRounding:
        framing = self.pictures.framing
        frame = torch.zeros(1, framing.shape[0], framing.side, framing.side, device=self.fabric.device)
        return WeightRounding(without_front_end(network), frame, framing.preprocessing.divisor, self.recipe.weight_bits)

    def _measure_statistics(self, step: int, batches: int) -> None:
        """Running statistics trail the weights, and so describe an earlier network. These are measured afresh."""
        frames: Iterator[Tensor] = self.batches.before(step, min(max(batches, FEWEST_BATCHES), MOST_BATCHES))
        with self.fabric.autocast():
            torch.optim.swa_utils.update_bn(frames, self.average.network)

    def _start_settling(self) -> None:
        self._measure_statistics(self.batches.settling_step, self.steps // 8)
        self.network.load_state_dict(self.average.network.state_dict())
        if self._rounds:
            self.rounding.choose_steps()
        self._settle_on(self.fabric.broadcast({name: step.cpu() for name, step in self.rounding.steps.items()}))

    def _settle_on(self, steps: Mapping[str, Tensor]) -> None:
        self.rounding.steps.update(self.fabric.to_device(dict(steps)))
        for module in self.network.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()

    def _modules(self) -> dict[str, nn.Module]:
        return {"model": self.average.network, "latest": self.network} | (
            {"budget": self.budget} if self.budget else {}
        )
