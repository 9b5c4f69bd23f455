"""The LLVM instructions behind the machine operations in `kernel`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin

from fabric.jit import kernel
from fabric.jit.pointers import WORD, declare, row_address
from fabric.jit.records import CACHE_LINE_BYTES

_INT, _C_INT = types.int64, ir.IntType(32)
_ORDERING = "seq_cst"


def _primitive(function: Any, typer: Callable[..., Any]) -> Callable[..., Any]:
    declare(function, typer)
    return lower_builtin(function, types.VarArg(types.Any))


def _cell(context: Any, builder: Any, signature: Any, args: Any, check: bool = True) -> Any:
    return builder.bitcast(row_address(context, builder, signature.args[0], args[0], args[1], check), WORD.as_pointer())


def _prefetch_lines(context: Any, builder: Any, signature: Any, args: Any, offsets: list[int]) -> Any:
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _C_INT, _C_INT, _C_INT])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    for_reading, keep_close, is_data = _C_INT(0), _C_INT(3), _C_INT(1)
    row = _cell(context, builder, signature, args, check=False)
    for offset in offsets:
        start = cgutils.pointer_add(builder, row, offset, cgutils.voidptr_t)
        builder.call(function, [start, for_reading, keep_close, is_data])
    return context.get_dummy_value()


@_primitive(kernel.choose, lambda *_: _INT(types.boolean, _INT, _INT))
def _choose(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    chosen = builder.select(*args)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@_primitive(kernel.lowest_bit, lambda _: _INT(_INT))
def _lowest_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.true_bit)


@_primitive(kernel.highest_bit, lambda _: _INT(_INT))
def _highest_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.sub(WORD(63), builder.ctlz(args[0], cgutils.true_bit))


@_primitive(kernel.prefetch, lambda table, _: types.none(table, _INT))
def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _prefetch_lines(context, builder, signature, args, [0])


@_primitive(kernel.prefetch_whole, lambda table, _: types.none(table, _INT))
def _prefetch_whole(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    row_bytes = signature.args[0].row_bytes
    last = [row_bytes - 1] if row_bytes % CACHE_LINE_BYTES else []  # such a row may begin anywhere in a line
    return _prefetch_lines(context, builder, signature, args, [*range(0, row_bytes, CACHE_LINE_BYTES), *last])


@_primitive(kernel.address_of, lambda table, *_: _INT(table, _INT, _INT))
def _address_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    table, first, count = args
    if context.enable_boundscheck:
        with builder.if_then(builder.icmp_signed("!=", count, WORD(0))):
            for index in (first, builder.add(first, builder.sub(count, WORD(1)))):
                _cell(context, builder, signature, (table, index))
    return builder.ptrtoint(_cell(context, builder, signature, args, check=False), WORD)


@_primitive(kernel.call_function, lambda _, argument: _INT(_INT, argument))
def _call_function(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    function = builder.inttoptr(args[0], ir.FunctionType(_C_INT, [cgutils.voidptr_t]).as_pointer())
    return builder.sext(builder.call(function, [args[1]]), WORD)


@_primitive(kernel.atomic_load, lambda table, _: _INT(table, _INT))
def _atomic_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load_atomic(_cell(context, builder, signature, args), _ORDERING, 8)


@_primitive(kernel.atomic_add, lambda table, *_: _INT(table, _INT, _INT))
def _atomic_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.atomic_rmw("add", _cell(context, builder, signature, args), args[2], _ORDERING)


@_primitive(kernel.atomic_replace, lambda table, *_: types.boolean(table, _INT, _INT, _INT))
def _atomic_replace(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    outcome = builder.cmpxchg(_cell(context, builder, signature, args), args[2], args[3], _ORDERING)
    return builder.extract_value(outcome, 1)
