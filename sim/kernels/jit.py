"""Turns a recorded kernel into machine code. Each kernel takes milliseconds, so nothing is kept on disk."""

from typing import NamedTuple

from llvmlite import binding as llvm

from spikedet.sim.kernels.builder import KernelBuilder

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Compiled(NamedTuple):
    address: int
    engine: llvm.ExecutionEngine  # owns the memory at that address


def host_features() -> set[str]:
    return {name for name, present in llvm.get_host_cpu_features().items() if present}


def compile_kernel(builder: KernelBuilder) -> Compiled:
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=2, jit=True
    )
    engine = llvm.create_mcjit_compiler(optimise(builder, machine), machine)
    engine.finalize_object()
    return Compiled(engine.get_function_address(builder.function.name), engine)


def optimise(builder: KernelBuilder, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Kernels are vectorised and unrolled as written, so they need little more than their variables in registers."""
    module = llvm.parse_assembly(builder.finish())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module
