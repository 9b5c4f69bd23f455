"""numba types for frames, tables and their rows.

A numba array is passed as seven words and a reference count, and a kernel that needs twenty of them pays for all
twenty at each call. A frame is one pointer, and a table two words. Every load and store names its field, so LLVM knows
that a store to one field leaves the others as they were.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

import numba
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from fabric.jit.records import VOLATILE, WORD_BYTES, Frame, Record, Table, dtype_of, fields_of

WORD = ir.IntType(64)


class TableType(types.Type):
    def __init__(self, row: types.Type, row_bytes: int) -> None:
        self.row, self.row_bytes = row, row_bytes
        super().__init__(f"Table[{row}]")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return "Table", ()


class Member(NamedTuple):
    """One attribute of a struct: a scalar, a record's address, or a table's address and length."""

    offset: int | None  # None for the struct's own memory, seen as a record
    type: types.Type
    writable: bool = False
    field: str = ""  # memory of different fields never overlaps; with none, it may overlap any
    is_volatile: bool = False


class StructType(types.Type):
    """A pointer to a frame, a record, or a policy's view of one."""

    def __init__(self, label: str, members: dict[str, Member], constant: bool = False) -> None:
        self.label, self.members = label, members
        self.constant = constant  # nothing in it changes during a call, so loads may be hoisted
        self._key = f"{label} {members}"
        super().__init__(label)

    @property
    def key(self) -> str:
        return self._key

    def can_convert_to(self, _: Any, other: types.Type) -> Conversion | None:
        """A frame will do wherever its base class is wanted, since it begins with the same members."""
        is_base = isinstance(other, StructType) and other.members.items() <= self.members.items()
        return Conversion.safe if is_base else None


@cache
def numba_type(annotation: Any) -> types.Type:
    plain = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
    if annotation in plain:
        return plain[annotation]
    if get_origin(annotation) is tuple:
        return types.Tuple([numba_type(item) for item in get_args(annotation)])
    if get_origin(annotation) is Table:
        (row,) = get_args(annotation)
        return TableType(numba_type(row), dtype_of(row).itemsize)
    if isinstance(annotation, type) and issubclass(annotation, Frame):
        fields = fields_of(annotation).items()
        members = {name: Member(2 * WORD_BYTES * i, numba_type(field)) for i, (name, field) in enumerate(fields)}
        return StructType(annotation.__name__, members, constant=True)
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return _record_type(annotation)
    return numba.from_dtype(dtype_of(annotation))


def _record_type(cls: type[Record]) -> StructType:
    layout: Any = dtype_of(cls).fields
    members = {
        name: Member(
            layout[name][1], numba_type(field), not cls.constant, f"{cls.__name__}.{name}", VOLATILE in get_args(field)
        )
        for name, field in fields_of(cls).items()
    }
    return StructType(cls.__name__, members, cls.constant)


def _widened(stored: types.Type) -> types.Type:
    """Kernels compute with `int`, however narrow the field."""
    return types.int64 if isinstance(stored, types.Integer) else stored


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, cgutils.voidptr_t)


@register_model(TableType)
class _TableModel(models.StructModel):
    def __init__(self, manager: Any, table: TableType) -> None:
        super().__init__(manager, table, [("data", types.voidptr), ("length", types.int64)])


@lower_cast(StructType, StructType)
def _as_base(context: Any, builder: Any, frame: StructType, base: StructType, pointer: Any) -> Any:
    return pointer


def _at(builder: Any, base: Any, offset: int, pointee: ir.Type) -> Any:
    return builder.bitcast(builder.gep(base, [WORD(offset)], inbounds=True), pointee.as_pointer())


def _name_field(builder: Any, access: Any, field: str) -> None:
    """In LLVM's type-based alias analysis."""
    if field:
        node = builder.module.add_metadata
        kind = node([field, node(["fields"]), WORD(0)])
        access.set_metadata("tbaa", node([kind, kind, WORD(0)]))


def _load(context: Any, builder: Any, base: Any, member: Member, constant: bool = False) -> Any:
    is_number = isinstance(member.type, types.Number | types.Boolean)
    pointee = context.get_data_type(member.type) if is_number else context.get_value_type(member.type)
    pointer = _at(builder, base, member.offset or 0, pointee)
    value = builder.load_atomic(pointer, "monotonic", WORD_BYTES) if member.is_volatile else builder.load(pointer)
    _name_field(builder, value, member.field)
    if constant:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    if member.type == types.boolean:
        return builder.icmp_unsigned("!=", value, value.type(0))
    return context.cast(builder, value, member.type, _widened(member.type))


def _store(context: Any, builder: Any, base: Any, member: Member, value: Any, given: types.Type) -> None:
    data = context.data_model_manager[member.type].as_data(builder, context.cast(builder, value, given, member.type))
    _name_field(builder, builder.store(data, _at(builder, base, member.offset or 0, data.type)), member.field)


@templates.infer_getattr
class _StructAttributes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:
        return _widened(struct.members[name].type) if name in struct.members else None


@lower_getattr_generic(StructType)
def _get_member(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    member = struct.members[name]
    if member.offset is None:
        return base
    if not isinstance(member.type, TableType):
        return _load(context, builder, base, member, struct.constant)
    data = _load(context, builder, base, Member(member.offset, types.voidptr), struct.constant)
    length = _load(context, builder, base, Member(member.offset + WORD_BYTES, types.int64), struct.constant)
    return cgutils.pack_struct(builder, [data, length])


@lower_setattr_generic(StructType)
def _set_member(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    if not struct.members[name].writable:
        writable = [other for other, candidate in struct.members.items() if candidate.writable]
        raise errors.TypingError(
            f"{struct.label}.{name} cannot be set; hooks may set {', '.join(writable) or 'none of its fields'}"
        )
    _store(context, builder, args[0], struct.members[name], args[1], given)


def row_address(context: Any, builder: Any, table_type: TableType, table: Any, index: Any, check: bool = True) -> Any:
    if check and context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(table, 1))
    offset = builder.mul(index, WORD(table_type.row_bytes))
    return builder.gep(builder.extract_value(table, 0), [offset], inbounds=check)


def declare(function: Any, typer: Callable[..., templates.Signature | None]) -> None:
    """Give calls of `function` the signature that `typer` returns; numba casts the arguments to it."""

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: tuple[types.Type, ...], keywords: dict[str, Any]) -> templates.Signature | None:
            return None if keywords else typer(*args)

    templates.infer_global(function)(Template)


def _on_table(typer: Callable[[TableType], templates.Signature]) -> Callable[..., templates.Signature | None]:
    return lambda table, *_: typer(table) if isinstance(table, TableType) else None


declare(operator.getitem, _on_table(lambda table: _widened(table.row)(table, types.int64)))
declare(operator.setitem, _on_table(lambda table: types.none(table, types.int64, _widened(table.row))))
declare(len, _on_table(lambda table: types.int64(table)))


def _cell(table: TableType) -> Member:
    return Member(0, table.row, field=table.name)


@lower_builtin(operator.getitem, TableType, types.int64)
def _get_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    table = signature.args[0]
    address = row_address(context, builder, table, *args)
    return address if isinstance(table.row, StructType) else _load(context, builder, address, _cell(table))


@lower_builtin(operator.setitem, TableType, types.int64, types.Any)
def _set_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    table, _, given = signature.args
    address = row_address(context, builder, table, *args[:2])
    if isinstance(table.row, StructType):
        cgutils.raw_memmove(builder, address, args[2], WORD(table.row_bytes), 1)
    else:
        _store(context, builder, address, _cell(table), args[2], given)
    return context.get_dummy_value()


@lower_builtin(len, TableType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)
