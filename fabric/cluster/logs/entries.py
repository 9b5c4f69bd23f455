"""What every log is read into."""

from typing import NamedTuple

MAX_JOB_SIZE = 10**9  # in GPUs, nodes or processors


class Entry(NamedTuple):
    name: str
    submit_s: float | None
    duration_s: float  # 0 if it never ran
    size: int  # 0 if unknown
    unit: str  # of the size: gpus, nodes or processors
    estimate_s: float | None = None  # the time that its user asked for
    label: str = ""  # its model or its program

    @property
    def has_run(self) -> bool:
        return self.submit_s is not None and self.duration_s > 0 and self.size > 0


class Log(NamedTuple):
    format: str
    entries: list[Entry]
    notes: list[str]
