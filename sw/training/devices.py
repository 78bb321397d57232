"""Chooses the hardware to train on, and how numbers are held there."""

import ctypes
import platform

import torch
from lightning.fabric.accelerators import MPSAccelerator

from spikedet.support.errors import SpikedetError


def find_device(device: str, devices: int, nodes: int) -> str:
    present = {"cuda": torch.cuda.device_count(), "mps": int(MPSAccelerator.is_available()), "cpu": devices}
    if min(devices, nodes) < 1:
        raise SpikedetError("`devices` and `nodes` are counts, of at least 1.")
    if device == "auto":
        device = next(name for name, count in present.items() if count)
    if device not in present:
        raise SpikedetError(f"There is no kind of device named {device!r}. The kinds are cpu, cuda and mps.")
    if not present[device]:
        raise SpikedetError(f"PyTorch finds no {device} device here. Use --device cpu, or leave --device out.")
    if present[device] < devices:
        raise SpikedetError(f"--devices is {devices}, but PyTorch finds only {present[device]} for {device} here.")
    return device


def best_precision(device: str) -> str:
    """Mixed precision is used only where the hardware has it. Emulated, it is several times slower than float32."""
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
