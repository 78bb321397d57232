"""Turns a recorded kernel into machine code, which is kept in the user's cache."""

import ctypes
import sys
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from spikedet.sim.kernels.builder import C_PREFIX, KernelBuilder
from spikedet.support.cache import cached_bytes

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# Kernels are vectorised and unrolled as written, so they need little more than their variables in registers.
PASSES = ("sroa", "instruction_combine")


def _yield_function() -> Any:
    """Return the system's call that lets another thread have this core."""
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


for _name, _function in {"memmove": ctypes.memmove, "memset": ctypes.memset, "yield": _yield_function()}.items():
    llvm.add_symbol(C_PREFIX + _name, ctypes.cast(_function, ctypes.c_void_p).value)


class Compiled(NamedTuple):
    address: int
    engine: llvm.ExecutionEngine  # owns the memory at that address


def host_features() -> set[str]:
    return {name for name, present in llvm.get_host_cpu_features().items() if present}


def compile_kernel(builder: KernelBuilder) -> Compiled:
    triple, cpu, features = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features, opt=2, jit=True)
    text = builder.finish()
    inputs = text, triple, cpu, features, llvm.llvm_version_info, PASSES
    code = cached_bytes("kernels", inputs, lambda: machine.emit_object(optimise(text, machine)))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Compiled(engine.get_function_address(builder.function.name), engine)


def optimise(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module
