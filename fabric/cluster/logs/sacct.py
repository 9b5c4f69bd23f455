"""What is peculiar to sacct: separators that it does not escape, rows for steps, and GPUs among the TRES."""

import re
from collections.abc import Container, Sequence
from functools import cache

_MOST_CELLS = 250  # in a row that is put together again; sacct has about 120 columns
_FREE_TEXT = {"admincomment", "comment", "constraints", "container", "extra", "jobname", "submitline", "systemcomment"}
_FREE_TEXT |= {"wckey", "workdir"}
_WORDS = "Unknown|None|UNLIMITED|Partition_Limit|INVALID"
_FORMS = {
    name: re.compile(form, re.DOTALL | re.IGNORECASE)
    for names, form in (
        ("jobid jobidraw", r"\d.*"),
        ("submit start end eligible", rf"\d{{1,4}}[-/. ]\w{{1,9}}[-/. ]\d.*|[a-z]{{3,9}} \d.*|\d{{8}}.*|{_WORDS}"),
        ("elapsed cputime", rf"[\d:.-]{{1,30}}:[\d.]+|{_WORDS}"),
        ("timelimit", rf"|[\d:-]{{1,30}}:\d+|{_WORDS}"),
        ("nnodes ncpus alloccpus allocnodes elapsedraw", r"[\d.]+K?"),
        ("state", r"[A-Z_]{4,}( by \d+)?\+?"),
        ("exitcode", r"\d+:\d+"),
        ("alloctres reqtres", r"|.*=.*"),
    )
    for name in names.split()
}


def rejoined(cells: list[str], headings: Sequence[str]) -> list[str] | None:
    """The cells with the surplus ones given back to the free text, so that the other columns look as they should."""

    @cache
    def rest(column: int, at: int) -> tuple[str, ...] | None:
        if column == len(headings):
            return () if at == len(cells) else None
        name, spare = headings[column], len(cells) - at - (len(headings) - column)
        if name in _FORMS and not _FORMS[name].fullmatch(cells[at]):
            return None
        for end in range(at + 1, at + 2 + (spare if name in _FREE_TEXT else 0)):
            if (later := rest(column + 1, end)) is not None:
                return "|".join(cells[at:end]), *later
        return None

    found = rest(0, 0) if len(cells) <= _MOST_CELLS else None
    return None if found is None else list(found)


def is_step(name: str, names: Container[str]) -> bool:
    """Other schedulers put a point in the names of jobs, as in 123.server."""
    job, point, step = name.partition(".")
    return bool(point) and (job in names or step in ("batch", "extern", "interactive"))


def gpus_in(tres: str) -> int:
    """Slurm lists them in all, or by type, or both."""
    counts = re.findall(r"(?:^|,)gres/gpu(:[^=,]++)?=(\d{1,9})(?!\d)", tres)
    return next((int(count) for kind, count in counts if not kind), sum(int(count) for _, count in counts))
