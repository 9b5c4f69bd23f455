"""Where each job's mean iteration goes."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.report.figures.lettering import settles_its_text
from fabric.report.figures.panels import Runs, results_of
from fabric.report.figures.stacks import Bar, draw_stacks, mean_parts
from fabric.report.figures.style import add_note, figure_of
from fabric.results.shown import STEP_PARTS
from fabric.study.labels import Summary, panels, policy_label, policy_names

# Greys are what no network can change; the rest are from Tol's muted scheme.
_STYLES = dict(
    zip(
        STEP_PARTS,
        zip(STEP_PARTS.values(), ("#777777", "#DDDDDD", "#88CCEE", "#332288", "#CC6677"), strict=True),
        strict=True,
    )
)
_MOST_JOBS = 12


@settles_its_text
def plot_step(runs: Runs, /, *, ax: Axes | None = None) -> Figure:
    """Draw each job's mean iteration as a bar of its parts. Several runs get a bar for each setup and job."""
    if not (bars := step_bars([result.summary for result in results_of(runs)])):
        raise InputError(
            "no job has a step to draw; it needs a finished iteration, output.explain_step, and no scheduler"
        )
    ax = draw_stacks(bars, _STYLES, "Mean iteration", ax)
    add_note(ax, "A perfect fabric would save the last two parts.")
    return figure_of(ax)


def step_bars(runs: list[Summary]) -> list[Bar]:
    """A setup's is the mean over its seeds."""
    bars, policies, groups = [], policy_names(runs), panels(runs)
    for title, lines in groups:
        for seeds in lines:
            steps = defaultdict(list)
            for job in (job for index in seeds for job in runs[index]["jobs"] if job.get("step")):
                steps[job["name"]].append(job["step"])
            setup = [title] * (len(groups) > 1) + [policy_label(policies[seeds[0]], runs[seeds[0]])] * (len(lines) > 1)
            for name in list(steps)[:_MOST_JOBS]:
                bars.append((", ".join(setup + [name] * (len(steps) > 1)) or name, mean_parts(steps[name])))
    return bars
