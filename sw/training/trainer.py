"""The training loop, on Lightning Fabric, which supplies devices, mixed precision and DDP."""

import ctypes
import platform
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from spikedet.support.cores import usable_cores
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.nn.budget import SpikeBudget, count_spikes
from spikedet.sw.tasks.detection.loss import Targets
from spikedet.sw.tasks.task import Task
from spikedet.sw.training.augment import Pictures, collate
from spikedet.sw.training.checkpoint import Epoch
from spikedet.sw.training.optimizer import MovingAverage, apply_schedule, make_optimizers

GRADIENT_LIMIT = 10.0
MOST_WORKERS = 8


def best_precision(device: str) -> str:
    """Mixed precision only where the hardware has it; emulated, it is several times slower than float32."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bf16-mixed" if native else "32-true"


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so every step would fault its activations in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


class Trainer:
    """One network with its optimisers, moving average and spike budget."""

    def __init__(self, fabric: Fabric, network: nn.Module, pictures: Pictures, task: type[Task]) -> None:
        self.task = task
        self.fabric, self.pictures, self.recipe = fabric, pictures, pictures.recipe
        self.steps = self.recipe.epochs * pictures.steps_per_epoch
        share = self.recipe.batch // fabric.world_size
        self.passes = min(-(-share // self.recipe.device_batch), share // 2)

        self.network = fabric.to_device(network.train().to(memory_format=torch.channels_last))  # type: ignore[call-overload]
        self.model, *self.optimizers = fabric.setup(self.network, *make_optimizers(self.network, self.recipe))
        self.average = MovingAverage(self.network, self.recipe.ema_decay)
        self.norms = [(m, m.momentum) for m in network.modules() if isinstance(m, nn.BatchNorm2d) and m.momentum]
        budget = self.recipe.spike_budget
        self.budget = fabric.to_device(SpikeBudget(budget, self.steps * self.passes)) if budget else None

    def run_epoch(self, epoch: int, progress: Progress = no_progress) -> Epoch:
        started = time.monotonic()
        totals: dict[str, Any] = defaultdict(float)
        first = epoch * self.pictures.steps_per_epoch
        steps = range(first, first + self.pictures.steps_per_epoch)
        batches = iter(self._loader(steps))
        for step in steps:
            for part in range(self.passes):
                with self.fabric.no_backward_sync(self.model, enabled=part < self.passes - 1):
                    pixels, targets = self.fabric.to_device(next(batches))
                    for name, term in self.learn(pixels, targets, step * self.passes + part).items():
                        totals[name] += term
            self.update(step)
            progress("Training", step + 1, self.steps)
        means: Any = self.fabric.all_reduce({name: total / len(steps) / self.passes for name, total in totals.items()})
        means = {name: float(mean) for name, mean in means.items()}
        if not all(weights.isfinite().all() for weights in self.network.parameters()):
            raise SpikedetError(f"Training diverged in epoch {epoch + 1}. Start again with a lower learning_rate.")
        spikes = means.pop("spikes", None)
        return Epoch(epoch=epoch + 1, seconds=time.monotonic() - started, losses=means, spikes_per_synapse=spikes)

    def learn(self, pixels: Tensor, targets: Targets, number: int) -> dict[str, Tensor]:
        """One forward and backward pass, which is the run's `number`th."""
        for norm, momentum in self.norms:
            norm.momentum = max(momentum, 1 / (number + 1))  # even a short run ends with its own data's statistics
        with count_spikes(self.network) if self.budget else nullcontext() as count:
            outputs = self.model(pixels.permute(0, 3, 1, 2).float().div_(self.pictures.framing.preprocessing.divisor))
        terms = self.task.loss(outputs, targets, pixels.shape[1])
        loss = torch.stack(list(terms.values())).sum()
        if self.budget and count:
            terms["spikes"] = count.per_synapse
            loss = loss + self.budget(terms["spikes"], number)
        # The paper's learning rates go with a loss that is summed over the batch.
        self.fabric.backward(loss * self.recipe.batch / self.passes)
        return {name: term.detach() for name, term in terms.items()}

    def update(self, step: int) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_LIMIT)
        for optimizer in self.optimizers:
            apply_schedule(optimizer, self.recipe, step, self.steps)
            optimizer.step()
            optimizer.zero_grad()
        self.average.update(step)

    def _loader(self, steps: range) -> torch.utils.data.DataLoader[Any]:
        batch, rank, ranks = self.recipe.batch, self.fabric.global_rank, self.fabric.world_size
        numbers = [
            list(range(step * batch + rank, (step + 1) * batch, ranks)[part :: self.passes])
            for step in steps
            for part in range(self.passes)
        ]
        on_cpu = self.fabric.device.type == "cpu"  # where the network needs every core, and loading is a small part
        workers = 0 if on_cpu else min(MOST_WORKERS, usable_cores() // ranks)
        return torch.utils.data.DataLoader(
            self.pictures,
            batch_sampler=numbers,
            collate_fn=collate,
            num_workers=workers,
            pin_memory=self.fabric.device.type == "cuda",
        )

    def state(self) -> dict[str, Mapping[str, Tensor]]:
        state: dict[str, Mapping[str, Tensor]] = {name: part.state_dict() for name, part in self._modules().items()}
        for number, optimizer in enumerate(self.optimizers):
            slots = optimizer.state_dict()["state"]
            state[f"optimizer{number}"] = {
                f"{index}.{key}": slots[index][key] for index in slots for key in slots[index]
            }
        return state

    def restore(self, state: Mapping[str, Mapping[str, Tensor]]) -> None:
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

    def _modules(self) -> dict[str, nn.Module]:
        return {"model": self.average.network, "latest": self.network} | (
            {"budget": self.budget} if self.budget else {}
        )
