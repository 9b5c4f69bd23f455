"""Compiles a policy's plain functions, and the helpers they call, behind one entry point."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload_attribute, overload_method

from fabric.inputs.errors import InputError
from fabric.jit.compiler import compile_callback
from fabric.jit.linking import Compiled
from fabric.jit.pointers import Member, StructType, numba_type
from fabric.policy import api
from fabric.policy.call import Call
from fabric.policy.definition import Policy
from fabric.policy.diagnostics.review import review
from fabric.policy.diagnostics.wording import explain, instead_of_returning
from fabric.policy.source import Converter, mistake
from fabric.policy.views import ARGUMENTS, ROWS, Rows, attributes, never_nan, shows_call

_METHODS = [
    method
    for cls in (api.Place, api.Controller, api.Receiver, api.Port)
    for method in vars(cls).values()
    if inspect.isfunction(method)
]
_BYTES = cgutils.voidptr_t


def compile_hooks(policy: Policy) -> Compiled:
    review(policy)
    jit = _jitter()
    entry = _no_hook
    for hook, function in policy.hooks.items():
        views = tuple(_view_type(policy, cls) for cls in ARGUMENTS[hook])
        compiled = jit(function)
        try:
            compiled.compile(views)
        except Exception as error:  # numba raises KeyError and others too
            raise explain(function, error) from None
        if compiled.overloads[views].signature.return_type != numba.types.none:
            code, name = function.__code__, hook.function_name
            words = f"what {name} returns would be ignored; {instead_of_returning(hook)}"
            raise mistake(code.co_filename, code.co_firstlineno, words)
        entry = _with_hook(int(hook), compiled, views, _nan_check(policy, ARGUMENTS[hook][0]), entry)
    callback = compile_callback(lambda call: entry(call), numba_type(Call))
    if re.search(rb"numba_get_(np|py)_random_state", callback.object_code):
        raise InputError(f"{policy.path}: a hook draws numbers that the seed does not fix; use conn.random()")
    return callback


@numba.njit
def _no_hook(call: Call) -> int:
    return 1


def _with_hook(hook: int, function: Any, views: tuple[StructType, ...], check: Any, otherwise: Any) -> Any:
    @intrinsic
    def arguments(_: Any, call: Any) -> Any:
        def cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = builder.bitcast(args[0], context.get_value_type(views[0]))
            return context.make_tuple(builder, signature.return_type, [pointer] * len(views))

        return numba.types.Tuple(views)(call), cast

    @numba.njit(inline="always")
    def dispatch(call: Call) -> int:
        if call.hook != hook:
            return otherwise(call)
        function(*arguments(call))
        check(call)
        return 1

    return dispatch


def _nan_check(policy: Policy, cls: type) -> Any:
    """A NaN in the state need never show in the rate, since `max` and `min` can swallow it."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        for _name, holder, field in never_nan(policy, cls):
            layout: Any = holder.dtype.fields
            base = builder.load(cgutils.pointer_add(builder, args[0], holder.offset, _BYTES.as_pointer()))
            value = builder.load(cgutils.pointer_add(builder, base, layout[field][1], ir.DoubleType().as_pointer()))
            with builder.if_then(builder.fcmp_unordered("uno", value, value), likely=False):
                context.call_conv.return_user_exc(builder, FloatingPointError, (f"{holder.record}.{field} is NaN",))
        return context.get_dummy_value()

    return intrinsic(lambda _, call: (numba.types.none(call), emit))


def _view_type(policy: Policy, cls: type) -> StructType:
    """The API class as a window on the `Call`."""
    members = {"_call": Member(None, numba_type(Call))} if shows_call(policy, cls) else {}
    for name, attribute in attributes(policy, cls).items():
        members[name] = Member(attribute.offset, numba.from_dtype(attribute.dtype), attribute.writable)
    return StructType(cls.__name__, members)


def _jitter() -> Converter:
    return Converter(numba.njit(boundscheck=True, no_cpython_wrapper=True, no_cfunc_wrapper=True))


@cache
def _as_overload(method: Callable[..., Any]) -> Callable[..., Any]:
    implementation = _jitter()(method).py_func
    implementation.__annotations__ = {}

    def typer(end: StructType, *_: Any, **__: Any) -> Any:
        return implementation if hasattr(getattr(api, end.label, None), method.__name__) else None

    typer.__signature__ = inspect.signature(implementation)  # type: ignore[attr-defined]
    return typer


for _method in _METHODS:
    overload_method(StructType, _method.__name__)(_as_overload(_method))


@intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    return numba.types.voidptr(address), lambda _, builder, __, args: builder.inttoptr(args[0], _BYTES)


def _overload_rows(cls: type, rows: Rows) -> None:
    dtype = rows.dtype

    @overload_attribute(StructType, rows.name)
    def typer(view):  # type: ignore[no-untyped-def]  # numba wants the same signature as below
        if view.label != cls.__name__ or "_call" not in view.members:
            return None
        return lambda view: numba.carray(_as_pointer(view._call.rows_address), view._call.rows, dtype)


for _cls, _rows in ROWS.items():
    _overload_rows(_cls, _rows)
