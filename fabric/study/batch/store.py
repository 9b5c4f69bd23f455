"""Finished runs, a folder each, named by key. An entry appears whole or not at all, and is checked before it is reused.

The store is only a cache: an output folder loads without it, and another version of fabricsim has other keys.
"""

import json
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.study.batch.inputs import Digests

STORE_FOLDER = ".store"
_RECORD = ".entry.json"  # the digests of the entry's files, and of those that its run read


class Store:
    def __init__(self, out: Path | None, digests: Digests) -> None:
        """With no `out`, it is a temporary folder that lasts as long as this object."""
        self._folder = out and out.absolute() / STORE_FOLDER
        self._digests = digests

    def find(self, key: str) -> Path | None:
        if self._folder is None:
            return None
        entry = self._folder / key
        try:
            record = json.loads((entry / _RECORD).read_bytes())
            files = {str(entry / name): digest for name, digest in record["files"].items()} | record["read"]
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None
        return None if self._digests.changed(files) else entry

    def add(self, key: str, files: Mapping[str, bytes], read: Mapping[str, str]) -> Path:
        """Nothing is synced to disk: what a power cut damages fails its check, and runs again."""
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="fabricsim-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        entry = self._folder / key
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=self._folder) as name:
                draft = Path(name, "new")
                for file, data in files.items():
                    (draft / file).parent.mkdir(parents=True, exist_ok=True)
                    (draft / file).write_bytes(data)
                record = {"files": {file: self._digests.of(str(draft / file)) for file in files}, "read": read}
                (draft / _RECORD).write_text(json.dumps(record))
                self._move_in(draft, key)
        except OSError as error:
            fix = "make room there; the runs that are stored will be reused"
            raise InputError(f"{self._folder}: cannot be written: {error.strerror or error}; {fix}") from None
        return entry

    def _move_in(self, draft: Path, key: str) -> None:
        entry = draft.parents[1] / key
        try:
            if entry.exists() and not self.find(key):
                entry.rename(draft.with_name("old"))
            draft.rename(entry)
        except OSError:
            if not self.find(key):  # otherwise another sweep got there first
                raise
