"""Published figures beside ours, and the Markdown that shows them."""

from dataclasses import dataclass

from validation.markdown import paragraphs, table
from validation.series import Series


@dataclass(frozen=True)
class Finding:
    name: str
    published: str
    ours: str
    error: str
    criterion: str
    met: bool
    cause: str = ""  # shown only for a miss


def near(name: str, published: float, ours: float, unit: str, within: float, cause: str = "") -> Finding:
    error = ours / published - 1
    shown = _quantity(published, unit), _quantity(ours, unit), f"{error:+.1%}"
    return Finding(name, *shown, f"within {within:.0%}", abs(error) <= within, cause)


def above(name: str, published: str, ours: float, unit: str, least: float, cause: str = "") -> Finding:
    return Finding(
        name, published, _quantity(ours, unit, least), "", f"over {_quantity(least, unit)}", ours > least, cause
    )


def below(name: str, published: str, ours: float, unit: str, most: float, cause: str = "") -> Finding:
    return Finding(
        name, published, _quantity(ours, unit, most), "", f"under {_quantity(most, unit)}", ours < most, cause
    )


def stability(name: str, queue: Series, settles: bool, cause: str = "") -> Finding:
    """A queue has settled if it swings by less than a quarter of its level."""
    judge, published = (below, "settles") if settles else (above, "oscillates")
    return judge(name, published, 100 * queue.swing / queue.level, "%", 25, cause)


def markdown(title: str, setup: str, findings: list[Finding], *rest: str) -> str:
    """Causes are numbered under the table, since several misses often have one."""
    causes = list(dict.fromkeys(finding.cause for finding in findings if not finding.met))
    rows = [[one.name, one.published, one.ours, one.error, one.criterion, _verdict(one, causes)] for one in findings]
    notes = [
        paragraphs(f"{number}. {cause.strip() or 'The cause is not known.'}", indent="   ")
        for number, cause in enumerate(causes, 1)
    ]
    findings_table = table(["Figure", "Published", "Ours", "Error", "Criterion", "Result"], rows)
    parts = [f"## {title}", paragraphs(setup), findings_table, "\n".join(notes), *rest]
    return "\n\n".join(part for part in parts if part) + "\n"


def _verdict(finding: Finding, causes: list[str]) -> str:
    return "met" if finding.met else f"**missed** ({causes.index(finding.cause) + 1})"


def _quantity(value: float, unit: str, limit: float | None = None) -> str:
    decimals = 0 if abs(value) >= 100 else 2 if unit == "Gb/s" or abs(value) < 10 else 1
    if not unit or round(value, decimals) == limit:  # or a near miss would look like the limit itself
        decimals = 3
    return f"{round(value, decimals):,g}" + (unit if unit in ("", "%") else f" {unit}")
