"""One look for every figure."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, BLACK = "#0072B2", "#E69F00", "#009E73", "#000000"  # of Okabe and Ito's palette


def panels(rows: int, columns: int, x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(3.2 * columns, 6.4), 2.4 * rows + 0.7), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for place, ax in enumerate(axes):
        ax.spines[["top", "right"]].set_visible(False)
        ax.set(xlabel=x_label if place >= (rows - 1) * columns else "", ylabel="" if place % columns else y_label)
    return figure, axes


def save(figure: Figure, folder: Path, name: str, description: str) -> str:
    """Adds one legend for all the panels, and returns the Markdown that shows the figure."""
    lines = {label: line for ax in figure.axes for line, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    figure.legend(lines.values(), lines.keys(), loc="outside upper right", ncols=len(lines), frameon=False)
    for ax in figure.axes:
        ax.title.set_fontsize("medium")
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=90, metadata={"Software": None})
    return f"![{description}]({name}.png)"
