"""Decodes a Chakra file: length-prefixed protobuf messages, a header and then the nodes."""

import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from fabric.inputs.errors import InputError
from fabric.inputs.files import open_bytes

_MAX_MESSAGE_BYTES = 1 << 28
_SCALARS = "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool"
# Only the fields that are used, as (name, number, type). Text is declared as bytes so that any encoding passes.
_MESSAGES = {
    "Flags": [("values", 1, "repeated bool")],
    "Attribute": [
        ("name", 1, "bytes"),
        *((f"{scalar}_value", 3 + 2 * index, scalar) for index, scalar in enumerate(_SCALARS.split())),
        ("flags", 28, "Flags"),
        ("text", 29, "bytes"),
    ],
    "Inputs": [("values", 1, "bytes")],
    "Node": [
        ("id", 1, "uint64"),
        ("name", 2, "bytes"),
        ("type", 3, "uint64"),
        ("ctrl_deps", 4, "repeated uint64"),
        ("data_deps", 5, "repeated uint64"),
        ("duration_micros", 7, "uint64"),
        ("inputs", 8, "Inputs"),
        ("attr", 10, "repeated Attribute"),
    ],
}
_USED_ATTRIBUTES = frozenset(
    b"comm_type comm_size comm_src comm_dst comm_tag pg_name is_cpu_op stream tid involved_dim num_ops".split()
)


class NodeType(IntEnum):
    INVALID = 0
    METADATA = 1
    LOAD = 2
    STORE = 3
    COMPUTE = 4
    SEND = 5
    RECV = 6
    COLLECTIVE = 7


@dataclass(frozen=True, slots=True)
class Node:
    id: int
    name: str
    type: NodeType
    after: tuple[int, ...]  # ids
    duration_us: int
    attributes: dict[str, Any]
    inputs: str  # kept only where they describe groups or communication

    @property
    def on_host(self) -> bool:
        return bool(self.attributes.get("is_cpu_op"))

    @property
    def communicates(self) -> bool:
        """Converters also give these types to the host's wrappers, which have no details."""
        if self.type == NodeType.COLLECTIVE:
            return "comm_type" in self.attributes
        return self.type in (NodeType.SEND, NodeType.RECV) and (not self.on_host or "comm_size" in self.attributes)

    @property
    def label(self) -> str:
        return f"node {self.id} {self.name.partition('(')[0][:60]}".rstrip()


def starts_with_nodes(file: Path) -> bool:
    try:
        return any(0 < message.type <= max(NodeType) for message in islice(_messages(file), 3))
    except InputError:
        return False


def read_nodes(file: Path) -> dict[int, Node]:
    """The nodes by id."""
    nodes: dict[int, Node] = {}
    has_header = False
    for index, message in enumerate(_messages(file)):
        if index == 0 and message.type == NodeType.INVALID:  # the header has no field 3
            has_header = True
        elif message.id in nodes:
            raise InputError(f"{file}: two nodes have the id {message.id}; convert or generate the trace again")
        elif message.type > max(NodeType):
            raise InputError(f"{file}: node {message.id} has the unknown type {message.type}; convert the trace again")
        else:
            # Before there were headers, field 4 held the dependencies. Since then it names the caller.
            after = message.data_deps if has_header else [*message.ctrl_deps, *message.data_deps]
            nodes[message.id] = _node(message, tuple(after))
    return nodes


def _node(message: Any, after: tuple[int, ...]) -> Node:
    name = sys.intern(message.name.decode(errors="replace"))
    attributes = {
        sys.intern(each.name.decode()): _value(each) for each in message.attr if each.name in _USED_ATTRIBUTES
    }
    keeps_inputs = message.type == NodeType.METADATA or "process_group:init" in name or name == "record_param_comms"
    inputs = message.inputs.values.decode(errors="replace") if keeps_inputs else ""
    return Node(message.id, name, NodeType(message.type), after, message.duration_micros, attributes, inputs)


def _value(attribute: Any) -> Any:
    field, value = attribute.ListFields()[-1]
    if field.name == "name":
        return 0  # writers without field presence leave a zero out
    if field.name == "flags":
        return tuple(value.values)
    if field.name == "text":
        return value.decode(errors="replace")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _messages(file: Path) -> Iterator[Any]:
    with open_bytes(file) as stream:
        count = 0
        try:
            while (size_bytes := _read_size(stream)) is not None:
                data = stream.read(size_bytes)
                if len(data) < size_bytes:
                    raise DecodeError
                yield _node_class().FromString(data)
                count += 1
        except DecodeError:
            raise InputError(f"{file}: is cut off or damaged at message {count + 1}; copy the file again") from None


def _read_size(stream: io.BufferedIOBase) -> int | None:
    """A varint; None at the end of the file."""
    size_bytes = shift = 0
    while byte := stream.read(1):
        size_bytes |= (byte[0] & 0x7F) << shift
        shift += 7
        if size_bytes > _MAX_MESSAGE_BYTES or shift > 35:
            raise DecodeError
        if byte[0] < 0x80:
            return size_bytes
    if shift:
        raise DecodeError
    return None


@cache
def _node_class() -> Any:
    # proto2 tells a zero from a missing value, and reads packed and unpacked lists alike.
    schema = descriptor_pb2.FileDescriptorProto(name="chakra.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for name, number, declared in fields:
            repeated, _, type_name = declared.rpartition(" ")
            field = message.field.add(
                name=name, number=number, label="LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            )
            if type_name in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = getattr(field, f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Node"))
