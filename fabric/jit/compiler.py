"""Compiles a kernel, with all that it calls, into one library.

Left to itself, numba optimises a callee again for every caller above it. Gathering the kernels first and optimising
once keeps the compile time in proportion to the code.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, config, ir, ir_utils, sigutils, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.extending import lower_builtin

import fabric.jit.primitives  # noqa: F401 (registers them with numba)
from fabric.jit.kernel import INLINE, KERNELS, RARE
from fabric.jit.linking import Compiled
from fabric.jit.pointers import declare, numba_type
from fabric.jit.records import fields_of


def _keep_store(statement: ir.SetItem, _: set[str], live_names: set[str], *__: Any) -> ir.SetItem:
    """In a function with a comprehension or a closure, numba would drop a store to a record's array as dead code."""
    live_names.add(statement.target.name)
    return statement


ir_utils.remove_dead_extensions[ir.SetItem] = _keep_store


class _Pipeline(compiler.CompilerBase):
    """Kernels have no closures, arrays or references to count, so they need few of numba's passes."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Library(codegen.JITCodeLibrary):
    """Gathers functions as they are, and optimises them together."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def object_code(self, symbol: str) -> bytes:
        module = self._final_module
        for library in dict.fromkeys(self._linking_libraries):
            module.link_in(library._get_module_for_linking(), preserve=True)
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != symbol:
                value.linkage = "internal"
        cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, 2, "pic", "small")
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False  # loops are short
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        return machine.emit_object(module)


@cache
def _register(function: Callable[..., Any]) -> None:
    signature = _signature(function)
    declare(function, lambda *args: signature if len(args) == len(signature.args) else None)

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.call_internal(builder, _add(function, context.active_code_library), signature, args)


def _signature(function: Callable[..., Any]) -> Any:
    hints = {name: numba_type(hint) for name, hint in fields_of(function).items()}
    return hints.pop("return")(*hints.values())


@cache
def _add(function: Callable[..., Any], library: Any, entry: bool = False) -> Any:
    """Lower the function into the library, and return what a caller needs to know of it."""
    flags = compiler.Flags()
    flags.nrt = False  # reference counting alone would halve the speed
    flags.error_model = "numpy"
    flags.boundscheck = bool(config.BOUNDSCHECK)
    flags.forceinline = KERNELS[function] == INLINE
    flags.no_compile = flags.no_cpython_wrapper = True
    flags.no_cfunc_wrapper = not entry
    args, returned = sigutils.normalize_signature(_signature(function))
    contexts = cpu_target.typing_context, cpu_target.target_context
    described = compiler.compile_extra(*contexts, function, args, returned, flags, {}, library, _Pipeline).fndesc
    if KERNELS[function] == RARE:
        for attribute in ("cold", "noinline"):
            library._final_module.get_function(described.mangled_name).add_function_attribute(attribute)
    return described


@global_compiler_lock
def compile_entry(entry: Callable[..., Any]) -> Compiled:
    """The kernel as a C function."""
    for function in KERNELS:
        _register(function)
    library = _Library(cpu_target.target_context.codegen(), entry.__name__)
    symbol = _add(entry, library, entry=True).llvm_cfunc_wrapper_name
    return Compiled(symbol, library.object_code(symbol))


@global_compiler_lock
def compile_callback(function: Callable[..., int], argument: types.Type) -> Compiled:
    """Users' code as the C function `int32 f(void *)`, with bounds checks. It returns zero if it raises."""
    import numba

    callback = numba.cfunc(types.int32(argument), boundscheck=True)(function)
    object_code = callback._library._get_compiled_object()
    # Code that calls back into Python, as print does, needs objects that exist only in this process.
    return Compiled(callback.native_name, object_code, callback if b"missing Environment" in object_code else None)
