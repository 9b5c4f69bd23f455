"""Skew heaps for kernels, by time and then order. Many heaps share one table, and each is known by its root."""

from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE, Record, Table, i64, link, moment


class HeapNode(Record):
    due_ps: moment
    order: i64  # among nodes that are due together
    parent: link
    left: link
    right: link


@inline
def clear(node: HeapNode) -> None:
    node.due_ps = NEVER
    node.parent = node.left = node.right = NONE


@inline
def first_due_ps(nodes: Table[HeapNode], root: int) -> int:
    return NEVER if root == NONE else nodes[root].due_ps


@kernel
def without_root(nodes: Table[HeapNode], root: int) -> int:
    """Returns the new root."""
    rest = _merge(nodes, nodes[root].left, nodes[root].right)
    clear(nodes[root])
    return rest


@kernel
def bring_forward(nodes: Table[HeapNode], root: int, index: int, due_ps: int) -> int:
    """Add a node, or make one that is there due sooner. Returns the new root."""
    node = nodes[index]
    node.due_ps = due_ps
    if index == root:
        return root
    if node.parent != NONE:
        parent = nodes[node.parent]
        if parent.left == index:
            parent.left = NONE
        else:
            parent.right = NONE
    return _merge(nodes, root, index)


@kernel
def _merge(nodes: Table[HeapNode], one: int, other: int) -> int:
    root = parent = NONE
    while one != NONE or other != NONE:
        if one == NONE or (other != NONE and _is_before(nodes[other], nodes[one])):
            one, other = other, one
        node = nodes[one]
        node.parent = parent
        if parent == NONE:
            root = one
        else:
            nodes[parent].left = one
        if other == NONE:
            break
        parent, one, node.right = one, node.right, node.left
    return root


@inline
def _is_before(one: HeapNode, other: HeapNode) -> bool:
    return one.due_ps < other.due_ps or (one.due_ps == other.due_ps and one.order < other.order)
