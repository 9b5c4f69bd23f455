"""Compiles a kernel, with all that it calls, into one library.

Left to itself, numba optimises a callee again for every caller above it. Here each kernel is lowered alone, and calls
the others by name. So processes can share that work, and the whole is optimised once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core import cgutils, codegen, compiler, config, ir, ir_utils, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.extending import lower_builtin

import fabric.jit.primitives  # noqa: F401 (registers them with numba)
from fabric.jit.kernel import INLINE, KERNELS, RARE
from fabric.jit.linking import Compiled
from fabric.jit.pointers import declare, numba_type
from fabric.jit.records import fields_of

Kernel = Callable[..., Any]
# These analyses take a quarter of the optimiser's time, and make the engines no quicker.
_LLVM_OPTIONS = ("-enable-gvn-memdep=false", "-enable-pre=false", "-enable-constraint-elimination=false")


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
    """Gathers functions as they are."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


def _name(function: Kernel) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def _signature(function: Kernel) -> Any:
    hints = {name: numba_type(hint) for name, hint in fields_of(function).items()}
    return hints.pop("return")(*hints.values())


def _reached_from(entry: Kernel) -> list[Kernel]:
    found = [entry]
    for function in found:
        named = (function.__globals__.get(name) for name in function.__code__.co_names)
        found += [callee for callee in named if callable(callee) and callee in KERNELS and callee not in found]
    return found


@cache
def _register(function: Kernel) -> None:
    signature = _signature(function)
    declare(function, lambda *args: signature if len(args) == len(signature.args) else None)

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, _: Any, args: Any) -> Any:
        """In numba's convention: where to put the result and any exception, then the arguments. Zero is success."""
        prototype = context.call_conv.get_function_type(signature.return_type, signature.args)
        with builder.goto_entry_block():
            result = builder.alloca(prototype.args[0].pointee)
        packed = context.get_arg_packer(signature.args).as_arguments(builder, args)
        callee = cgutils.get_or_insert_function(builder.module, prototype, _name(function))
        status = builder.call(callee, [result, builder.function.args[1], *packed])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            builder.ret(status)
        return context.get_returned_value(builder, signature.return_type, builder.load(result))


def _target(names: set[str]) -> Any:
    """numba's own, but it keeps these names as they are."""
    cpu_target.target_context.refresh()
    target, mangle = copy(cpu_target.target_context), cpu_target.target_context.mangler
    target.mangler = lambda name, *args, **keywords: name if name in names else mangle(name, *args, **keywords)
    return target


@contextmanager
def _typing_calls_once() -> Iterator[None]:
    """numba would try every overload of an operator anew, twice wherever it is used."""
    usual = types.Function.get_call_type
    once = cache(lambda function, context, args, keywords: usual(function, context, args, dict(keywords)))
    types.Function.get_call_type = lambda function, context, args, keywords: once(
        function, context, tuple(args), tuple(dict(keywords).items())
    )
    try:
        yield
    finally:
        types.Function.get_call_type = usual


def _lower(function: Kernel, target: Any, library: _Library, is_entry: bool) -> None:
    flags = compiler.Flags()
    flags.nrt = False  # reference counting alone would halve the speed
    flags.error_model = "numpy"
    flags.boundscheck = bool(config.BOUNDSCHECK)
    flags.forceinline = KERNELS[function] == INLINE
    flags.no_compile = flags.no_cpython_wrapper = True
    flags.no_cfunc_wrapper = not is_entry
    signature, contexts = _signature(function), (target.typing_context, target)
    compiler.compile_extra(*contexts, function, signature.args, signature.return_type, flags, {}, library, _Pipeline)
    if KERNELS[function] == RARE:
        for attribute in ("cold", "noinline"):
            library._final_module.get_function(_name(function)).add_function_attribute(attribute)


def _machine() -> Any:
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_default_triple().create_target_machine(cpu, features, 2, "pic", "small")


def _pass_builder() -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False  # loops are short
    return llvm.create_pass_builder(_machine(), options)


def _simplify(module: Any) -> None:
    """Before kernels are copied into their callers."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, _pass_builder())


@global_compiler_lock
def lower_share(entry: Kernel, share: int = 0, shares: int = 1) -> bytes:
    """One of so many even shares of the kernels that the entry reaches, as LLVM's bitcode."""
    kernels = sorted(_reached_from(entry), key=lambda function: len(function.__code__.co_code))
    for function in kernels:
        _register(function)
    target = _target({_name(function) for function in kernels})
    library = _Library(target.codegen(), entry.__name__)
    with _typing_calls_once():
        for function in kernels[share::shares]:
            _lower(function, target, library, function is entry)
    for other in dict.fromkeys(library._linking_libraries):
        library._final_module.link_in(other._get_module_for_linking(), preserve=True)
    _simplify(library._final_module)
    return library._final_module.as_bitcode()


@global_compiler_lock
def join_shares(entry: Kernel, shares: list[bytes]) -> Compiled:
    """The entry as a C function."""
    symbol, module = f"cfunc.{_name(entry)}", llvm.parse_bitcode(shares[0])
    for share in shares[1:]:
        module.link_in(llvm.parse_bitcode(share))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    for option in _LLVM_OPTIONS:
        llvm.set_option("", option)
    builder = _pass_builder()
    builder.getModulePassManager().run(module, builder)
    return Compiled(symbol, _machine().emit_object(module))


@global_compiler_lock
def compile_callback(function: Callable[..., int], argument: types.Type) -> Compiled:
    """Users' code as the C function `int32 f(void *)`, with bounds checks. It returns zero if it raises."""
    import numba

    callback = numba.cfunc(types.int32(argument), boundscheck=True)(function)
    object_code = callback._library._get_compiled_object()
    # Code that calls back into Python, as print does, needs objects that exist only in this process.
    return Compiled(callback.native_name, object_code, callback if b"missing Environment" in object_code else None)
