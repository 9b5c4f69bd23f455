from .inputs.errors import InputError, InternalError
from .report.figures.causes import plot_causes
from .report.figures.comparison import plot_comparison
from .report.figures.gantt import plot_gantt
from .report.figures.links import plot_links
from .report.figures.queues import plot_queues
from .report.figures.series import plot_series
from .report.figures.slowdown import plot_slowdown
from .report.figures.state import plot_state
from .report.figures.step import plot_step
from .report.figures.tail import plot_tail
from .report.figures.timeline import plot_timeline
from .report.perfetto import save_timeline
from .results.result import Result
from .scenario.background import Background
from .scenario.faults import Fault
from .scenario.hpl import Hpl
from .scenario.models import Model
from .scenario.network import Ecn, Network, Pfc, Tier
from .scenario.output import Output
from .scenario.policy import Policy
from .scenario.scenario import Scenario
from .scenario.scheduler import Scheduler
from .scenario.servers import Server
from .scenario.topologies import (
    DragonflyPlus,
    FatTree,
    Preset,
    Rail,
    Sites,
    SpineLeaf,
    Star,
    Storage,
    Tofu,
    TopologyFile,
    Torus,
)
from .scenario.traffic import Flow, Job
from .study.comparison import Comparison, compare, sweep
from .study.loading import load
from .study.run import run
from .tools.learn import environment
from .tools.report import save_report

__all__ = [
    "Background",
    "Comparison",
    "DragonflyPlus",
    "Ecn",
    "FatTree",
    "Fault",
    "Flow",
    "Hpl",
    "InputError",
    "InternalError",
    "Job",
    "Model",
    "Network",
    "Output",
    "Pfc",
    "Policy",
    "Preset",
    "Rail",
    "Result",
    "Scenario",
    "Scheduler",
    "Server",
    "Sites",
    "SpineLeaf",
    "Star",
    "Storage",
    "Tier",
    "Tofu",
    "TopologyFile",
    "Torus",
    "compare",
    "environment",
    "load",
    "plot_causes",
    "plot_comparison",
    "plot_gantt",
    "plot_links",
    "plot_queues",
    "plot_series",
    "plot_slowdown",
    "plot_state",
    "plot_step",
    "plot_tail",
    "plot_timeline",
    "run",
    "save_report",
    "save_timeline",
    "sweep",
]
