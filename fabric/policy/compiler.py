"""Compiles a policy's plain functions, and the helpers they call, behind one entry point."""

import inspect
import re
import sys
import types
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload_attribute, overload_method

from fabric.inputs.errors import InputError, suggest
from fabric.native.cache import Compiled
from fabric.native.compiler import compile_callback
from fabric.native.pointers import FrameType, Member, numba_type
from fabric.native.records import dtype_of, fields_of
from fabric.policy import api
from fabric.policy.call import Call, Hook, HopRecord
from fabric.policy.compiled import LIBRARIES, names_used
from fabric.policy.definition import Policy

_ARGUMENTS: dict[Hook, tuple[type, ...]] = {
    Hook.START: (api.Connection,),
    Hook.SEND: (api.Connection, api.Packet),
    Hook.ACK: (api.Connection, api.Ack),
    Hook.NOTIFICATION: (api.Connection, api.Packet),
    Hook.LOSS: (api.Connection, api.Loss),
    Hook.TIMER: (api.Connection, api.Timer),
    Hook.RECEIVE: (api.Receiver, api.Packet),
    Hook.RECEIVER_TIMER: (api.Receiver, api.Timer),
    Hook.FORWARD: (api.Port, api.Packet),
}
_STATES: dict[type, str] = {api.Connection: "State", api.Receiver: "ReceiverState", api.Port: "PortState"}
_WRITABLE = ("rate_bps", "window_bytes", "entropy")
_UNKNOWN_GET = re.compile(r"Unknown attribute '(?P<name>\w+)' of type (?P<owner>\w+)")
_UNKNOWN_SET = re.compile(r"Cannot resolve setattr: \((?P<owner>\w+)\)\.(?P<name>\w+)")
_MISPLACED = re.compile(r"FrameType'>, '(?P<name>\w+)'\) for (?P<owner>\w+)\)")
_METHODS = (api._End.start_timer, api._End.stop_timer, api._End.send_control, api._Place.random, api.Port.mark)
_HOP_DTYPE, _BYTES = dtype_of(HopRecord), cgutils.voidptr_t


def compile_hooks(policy: Policy) -> Compiled:
    jitted: dict[Any, Any] = {}
    entry = _no_hook
    for hook, function in policy.hooks.items():
        views = tuple(_view_type(policy, cls) for cls in _ARGUMENTS[hook])
        compiled = _jit(function, jitted)
        try:
            compiled.compile(views)
        except Exception as error:  # numba raises KeyError and others too
            raise InputError(_explain(policy, hook, views, error)) from None
        if compiled.overloads[views].signature.return_type != numba.types.none:
            place = f"{policy.path}, line {function.__code__.co_firstlineno}"
            raise InputError(f"{place}: what {hook.function_name} returns would be ignored; set conn.rate_bps instead")
        entry = _with_hook(int(hook), compiled, views, _nan_check(policy, _ARGUMENTS[hook][0]), entry)
    callback = compile_callback(lambda call: entry(call), numba_type(Call))
    if re.search(rb"numba_get_(np|py)_random_state", callback.object_code):
        raise InputError(f"{policy.path}: a hook draws numbers that the seed does not fix; use conn.random()")
    return callback


@numba.njit
def _no_hook(call: Call) -> int:
    return 1


def _with_hook(hook: int, function: Any, views: tuple[FrameType, ...], check: Any, otherwise: Any) -> Any:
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
    records = {"state": _STATES[cls]} | ({} if cls is api.Port else {"host": "HostState"})
    layout: Any = dtype_of(Call).fields

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        for member, record in records.items():
            row: Any = policy.records[record]
            for field, (dtype, offset) in (row.dtype.fields or {}).items():
                if dtype == np.float64 and not np.isnan(row[field][0]):  # one that starts as NaN means something by it
                    base = builder.load(cgutils.pointer_add(builder, args[0], layout[member][1], _BYTES.as_pointer()))
                    value = builder.load(cgutils.pointer_add(builder, base, offset, ir.DoubleType().as_pointer()))
                    with builder.if_then(builder.fcmp_unordered("uno", value, value), likely=False):
                        context.call_conv.return_user_exc(builder, FloatingPointError, (f"{record}.{field} is NaN",))
        return context.get_dummy_value()

    return intrinsic(lambda _, call: (numba.types.none(call), emit))


def _view_type(policy: Policy, cls: type) -> FrameType:
    """The API class as a window on the `Call`."""
    own = {
        "params": "Params",
        "state": _STATES.get(cls, ""),
        "host": "HostState",
        "header": "Header",
        "_control_header": "Header",
    }
    layout: Any = dtype_of(Call).fields
    members = {}
    for name in fields_of(cls):
        if name == "_call":
            if cls is not api.Ack or "telemetry" in policy.needs:
                members[name] = Member(None, numba_type(Call))
        elif name in own:
            members[name] = Member(layout[name.lstrip("_")][1], numba.from_dtype(policy.records[own[name]].dtype))
        else:
            dtype, offset = layout["packet_entropy" if name == "entropy" and cls is not api.Connection else name]
            members[name] = Member(offset, numba.from_dtype(dtype), cls is api.Connection and name in _WRITABLE)
    return FrameType(cls.__name__, members)


def _jit(function: Any, jitted: dict[Any, Any]) -> Any:
    """A jitted copy of the function that calls jitted copies of its helpers."""
    if function not in jitted:
        namespace = dict(function.__globals__)
        copy = types.FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
        jitted[function] = numba.njit(copy, boundscheck=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
        _jit_helpers(namespace, names_used(function.__code__), jitted)
    return jitted[function]


def _jit_helpers(namespace: dict[str, Any], names: tuple[str, ...], jitted: dict[Any, Any]) -> None:
    for name in names:
        value = namespace.get(name)
        if inspect.isfunction(value) and not _is_library(value.__module__):
            namespace[name] = _jit(value, jitted)
        elif inspect.ismodule(value) and not _is_library(value.__name__):
            namespace[name] = copy = types.ModuleType(value.__name__)
            vars(copy).update(vars(value))
            _jit_helpers(vars(copy), tuple(other for other in names if other != name), jitted)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in (*LIBRARIES, *sys.stdlib_module_names)


@cache
def _as_overload(method: Callable[..., Any]) -> Callable[..., Any]:
    implementation = _jit(method, {}).py_func
    implementation.__annotations__ = {}

    def typer(end: FrameType, *_: Any, **__: Any) -> Any:
        return implementation if hasattr(getattr(api, end.label, None), method.__name__) else None

    typer.__signature__ = inspect.signature(implementation)  # type: ignore[attr-defined]
    return typer


for _method in _METHODS:
    overload_method(FrameType, _method.__name__)(_as_overload(_method))


@intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    return numba.types.voidptr(address), lambda _, builder, __, args: builder.inttoptr(args[0], _BYTES)


@overload_attribute(FrameType, "telemetry")
def _telemetry(ack):  # type: ignore[no-untyped-def]  # numba wants the same signature as below
    if ack.label != "Ack" or "_call" not in ack.members:
        return None
    return lambda ack: numba.carray(_as_pointer(ack._call.telemetry_address), ack._call.telemetry_hops, _HOP_DTYPE)


def _explain(policy: Policy, hook: Hook, views: tuple[FrameType, ...], error: Exception) -> str:
    """numba's report, cut down to the user's line and the cause."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = re.findall(rf'{re.escape(policy.path.name)}(?:", line | \()(\d+)', report)
    line = lines[0] if lines else policy.hooks[hook].__code__.co_firstlineno
    if unknown := _UNKNOWN_GET.search(report) or _UNKNOWN_SET.search(report):
        owner, name = unknown["owner"], unknown["name"]
        members = [member for view in views if view.label == owner for member in view.members if member[0] != "_"]
        cause = f"{owner} has no {name!r}" + (f"; {suggest(name, members)}" if members else "")
    elif ">>> _telemetry(Ack)" in report:
        cause = 'switches write telemetry only if NEEDS names "telemetry"; add it'
    elif misplaced := _MISPLACED.search(report):
        cause = f"{misplaced['owner']} has no {misplaced['name']!r} that takes these arguments"
    elif undeclared := re.search(r"Field '(\w+)' was not found", report) or (
        isinstance(error, KeyError) and re.fullmatch(r"'(\w+)'", report)
    ):
        dtypes = [row.dtype for row in policy.records.values()] + [_HOP_DTYPE] * ("telemetry" in policy.needs)
        fields = [field for dtype in dtypes for field in dtype.names or ()]
        cause = f"the field {undeclared[1]!r} is not declared in its class; {suggest(undeclared[1], fields)}"
    else:
        causes = [text.strip() for text in report.splitlines() if text.strip() and not text.startswith("Failed in")]
        cause = " ".join(causes[:2] if causes[0].endswith(":") else causes[:1]) if causes else type(error).__name__
        if "cannot be set" not in cause:
            cause += " (hooks may use numbers, math and numpy, as numba's nopython mode allows)"
    return f"{policy.path}, line {line}: {hook.function_name} does not compile: {cause}"
