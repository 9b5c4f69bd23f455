"""A binary heap of numbers by key. Row 0 holds its size. Ties go by the order of the calls, never by the item."""

from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, Record, Table, i64


class Entry(Record):
    key: i64
    item: i64


@inline
def size_of(queue: Table[Entry]) -> int:
    return queue[0].item


@inline
def first_key(queue: Table[Entry]) -> int:
    return queue[1].key if size_of(queue) else NEVER


@kernel
def push(queue: Table[Entry], key: int, item: int) -> None:
    queue[0].item += 1
    _rise(queue, size_of(queue), key, item)


@kernel
def pop(queue: Table[Entry]) -> int:
    first, size = queue[1].item, size_of(queue)
    key, item, at = queue[size].key, queue[size].item, 1
    queue[0].item = size - 1
    while 2 * at < size:
        child = 2 * at + (queue[2 * at + 1].key < queue[2 * at].key)
        if queue[child].key >= key:
            break
        queue[at].key, queue[at].item, at = queue[child].key, queue[child].item, child
    queue[at].key, queue[at].item = key, item
    return first


@inline
def _rise(queue: Table[Entry], at: int, key: int, item: int) -> None:
    while at > 1 and queue[at >> 1].key > key:
        queue[at].key, queue[at].item = queue[at >> 1].key, queue[at >> 1].item
        at >>= 1
    queue[at].key, queue[at].item = key, item
