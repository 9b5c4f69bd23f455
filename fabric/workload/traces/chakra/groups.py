"""The members of Chakra's groups, from a JSON file beside the trace or from the trace's own metadata."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_head, read_text
from fabric.workload.traces.common import checked_members
from fabric.workload.traces.folders import files_at

if TYPE_CHECKING:  # which would load protobuf
    from fabric.workload.traces.chakra.nodes import Node

Members = dict[str, tuple[int, ...]]  # no members means all ranks

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_STARTS_WITH_GROUP = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*\[\s*\d')


def _read_group_file(file: Path) -> Members:
    """A JSON object from names to lists of ranks, in which comments are allowed."""
    try:
        listed = json.loads(_without_comments(read_text(file)), object_pairs_hook=_named_once)
        return {name: checked_members(ranks) for name, ranks in listed.items()}
    except InputError:
        raise
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f'{file}: {error}; a group file looks like {{"1": [0, 1], "2": [2, 3]}}') from None


def _named_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, times in Counter(name for name, _ in pairs).most_common(1):
        if times > 1:
            raise ValueError(f"the group {name!r} is listed twice")
    return dict(pairs)


def describe_groups(file: Path) -> dict[str, Any] | None:
    """For `inspect`; None if it is no group file."""
    try:
        groups = _read_group_file(file) if _starts_with_group(file) else None
    except InputError:
        return None
    if groups is None:
        return None
    ranks = len({rank for members in groups.values() for rank in members})
    listed = {name: list(members) for name, members in groups.items()}
    return {"format": "chakra", "kind": "groups", "count": len(groups), "ranks": ranks, "groups": listed}


def _starts_with_group(file: Path) -> bool:
    return bool(_STARTS_WITH_GROUP.match(_without_comments(read_head(file))))


def _without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)


def groups_in_metadata(file: Path, nodes: Iterable["Node"]) -> Members:
    """PyTorch lists its groups as JSON inside the printed inputs of one node."""
    groups: Members = {}
    for node in nodes:
        if '"pg_name"' in node.inputs:
            try:
                listed, _ = json.JSONDecoder().raw_decode(node.inputs, node.inputs.index("[{"))
                groups |= {str(group["pg_name"]): checked_members(group["ranks"]) for group in listed}
            except (KeyError, RecursionError, TypeError, ValueError):
                raise InputError(f"{file}: {node.label}: its list of groups is damaged; convert it again") from None
    return groups


class GroupFiles:
    """The group files of a folder, which are read only if a group is looked up."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[Path] = set()

    @property
    def highest_rank(self) -> int:
        """In the files that were of use."""
        return max((max(each, default=0) for file in self._used for each in self._files[file].values()), default=0)

    @cached_property
    def _files(self) -> dict[Path, Members]:
        files = (file for file in files_at(self._folder) if ".json" in file.name.lower() and file.is_file())
        return {file: _read_group_file(file) for file in files if _starts_with_group(file)}

    def find(self, name: str) -> tuple[int, ...] | None:
        found = {groups[name]: file for file, groups in self._files.items() if name in groups}
        if len(found) > 1:
            names = " and ".join(file.name for file in found.values())
            raise InputError(f"{self._folder}: {names} disagree on the group {name!r}; keep only this trace's file")
        for members, file in found.items():
            self._used.add(file)
            return members
        return None
