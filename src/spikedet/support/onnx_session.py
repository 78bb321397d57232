"""The one way to open an onnxruntime session."""

from pathlib import Path

import onnxruntime

FATAL_ONLY = 4


def open_session(model: bytes | Path, *, optimise: bool = False, threads: int = 1) -> onnxruntime.InferenceSession:
    """By default the graph runs as it is written, since fused int8 kernels can saturate on processors without VNNI.

    It also runs on one thread by default, because idle workers would spin beside the caller's. Zero means every core.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = threads
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False  # The compiler opens hundreds of sessions, and each would keep an arena.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
