"""Named records: one class gives numpy its dtype, numba its type and mypy its attributes."""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Annotated, Any, Generic, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

i64 = Annotated[int, np.int64]
i32 = Annotated[int, np.int32]
u16 = Annotated[int, np.uint16]
u8 = Annotated[int, np.uint8]
f64 = Annotated[float, np.float64]
flag = Annotated[bool, np.bool_]

NONE = -1  # an index that names nothing
link = Annotated[int, np.int32, NONE]  # an index that starts as NONE
WORD_BYTES, CACHE_LINE_BYTES = 8, 64

T = TypeVar("T")

NEVER = 2**62
moment = Annotated[int, np.int64, NEVER]  # a time that starts as NEVER

VOLATILE = "volatile"
volatile = Annotated[int, np.int64, 0, VOLATILE]  # another thread may set it at any time

Arrays = dict[str, np.ndarray]


class Record:
    """A row of a table. Kernels hold rows by reference, so assigning to a field changes the table."""

    padded = False  # to whole cache lines, so that threads that own neighbouring rows share none
    constant = False  # kernels only read it


class Table(Generic[T]):
    """A flat array as kernels see it: no reference count, and no negative indices."""

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError("tables exist only in compiled code")

    def __setitem__(self, index: int, value: T) -> None:
        raise NotImplementedError("tables exist only in compiled code")

    def __len__(self) -> int:
        raise NotImplementedError("tables exist only in compiled code")


class Frame:
    """Names several tables and records, so that a kernel reaches them all through one pointer."""


fields_of: Callable[[Any], dict[str, Any]] = cache(partial(get_type_hints, include_extras=True))


def dtype_of(annotation: Any) -> np.dtype:
    """The dtype of a record class or of one of the scalar annotations above."""
    if get_origin(annotation) is Annotated:
        return np.dtype(get_args(annotation)[1])
    return _record_dtype(annotation)


@cache
def _record_dtype(cls: type[Record]) -> np.dtype:
    fields = fields_of(cls)
    layout: Any = {"names": list(fields), "formats": [dtype_of(field) for field in fields.values()]}
    if cls.padded:
        layout["itemsize"] = -(-np.dtype(layout, align=True).itemsize // CACHE_LINE_BYTES) * CACHE_LINE_BYTES
    return np.dtype(layout, align=True)


def aligned_zeros(count: int, dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that a 64-byte record never straddles two."""
    size_bytes = count * dtype.itemsize
    raw = np.zeros(size_bytes + CACHE_LINE_BYTES, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE_BYTES
    return np.ndarray(count, dtype, raw, skip)


def new_table(cls: type, count: int) -> np.ndarray:
    """Fresh rows: zero, but for fields whose annotation gives another start."""
    row = _fresh_row(cls)
    table = aligned_zeros(count, dtype_of(cls))
    if row is not None:
        table.view(row.dtype)[:] = row
    return table


@cache
def _fresh_row(cls: type) -> np.ndarray | None:
    """As bytes, which numpy copies several times faster than fields; none if they are all zero."""
    row = np.zeros(1, dtype_of(cls))
    for name, field in fields_of(cls).items():
        for start in get_args(field)[2:3]:
            row[name] = start
    return _as_bytes(row) if any(row.tobytes()) else None


def _as_bytes(table: np.ndarray) -> np.ndarray:
    return table.view(np.dtype((np.void, table.itemsize)))


def grown(table: np.ndarray, count: int) -> np.ndarray:
    """A longer copy, padded with zeros."""
    longer = aligned_zeros(count, table.dtype)
    longer.view(np.uint8)[: table.nbytes] = table.view(np.uint8)  # much quicker than field by field
    return longer


def bind(frame: type[Frame], arrays: dict[str, np.ndarray]) -> np.ndarray:
    """The (address, length) pairs behind a frame. They hold only until an array is replaced."""
    words: list[int] = []
    for name, expected in _member_dtypes(cast(Hashable, frame)).items():
        array = arrays[name]
        if (array.dtype is not expected and array.dtype != expected) or not array.flags.c_contiguous:
            raise TypeError(f"{name} must be a contiguous array of {expected}")
        words += array.ctypes.data, array.size
    return np.array(words, np.int64).reshape(-1, 2)


@cache
def _member_dtypes(frame: Any) -> dict[str, np.dtype]:
    return {
        name: dtype_of(get_args(member)[0] if get_origin(member) is Table else member)
        for name, member in fields_of(frame).items()
    }


def concatenate(tables: list[np.ndarray]) -> np.ndarray:
    """Unlike numpy's own, this keeps the records' padding."""
    dtype = tables[0].dtype
    return np.concatenate([_as_bytes(table.astype(dtype, copy=False)) for table in tables]).view(dtype)
