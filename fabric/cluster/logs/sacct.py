"""What is peculiar to sacct: separators that it does not escape, columns of fixed width, and GPUs among the TRES."""

import re
from collections.abc import Sequence
from functools import cache

_FREE_TEXT = {"admincomment", "comment", "constraints", "container", "extra", "jobname", "submitline", "systemcomment"}
_FREE_TEXT |= {"wckey", "workdir"}
_WORDS = "Unknown|None|UNLIMITED|Partition_Limit|INVALID"
_FORMS = {
    name: re.compile(form)
    for names, form in (
        ("jobid jobidraw", r"\d.*"),
        ("submit start end eligible", rf"\d{{4}}-.*|\d{{9,}}|{_WORDS}"),
        ("elapsed cputime", rf"[\d:.-]+:[\d.]+|{_WORDS}"),
        ("timelimit", rf"|[\d:-]+:\d+|{_WORDS}"),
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

    found = rest(0, 0)
    return None if found is None else list(found)


def ruled_columns(rule: str) -> list[slice]:
    """Without --parsable, a line of dashes under the headings shows where each column lies."""
    is_rule = re.fullmatch(r"-+( -+)+", rule.strip())
    return [slice(*dashes.span()) for dashes in re.finditer("-+", rule)] if is_rule else []


def gpus_in(tres: str) -> int:
    """Slurm lists them in all, or by type, or both."""
    counts = re.findall(r"(?:^|,)gres/gpu(:[^=,]+)?=(\d+)", tres)
    return next((int(count) for kind, count in counts if not kind), sum(int(count) for _, count in counts))
