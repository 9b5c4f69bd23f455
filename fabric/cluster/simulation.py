"""A scenario with a [scheduler], from its submissions to its result."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from fabric.cluster import admission
from fabric.cluster.events import Events
from fabric.cluster.forecast import forecast
from fabric.cluster.paces.ledger import Ledger
from fabric.cluster.paces.pacer import Pacer
from fabric.cluster.paces.sampler import Sampler
from fabric.cluster.reference import HealthyMachine
from fabric.cluster.runner import Context, Runner, StandstillError
from fabric.cluster.submissions import rules_of, submissions_of
from fabric.cluster.summary import Figures
from fabric.results import tables
from fabric.results.record import RunRecord
from fabric.results.result import Result
from fabric.scenario.presets import apply_preset
from fabric.scenario.scenario import Scenario
from fabric.scenario.scheduled import long_time_s
from fabric.scenario.scheduler import Reference
from fabric.workload.placement import Placer

_MOST_TRAFFIC_NOTES = 20


class Simulation:
    def __init__(self, scenario: Scenario, context: Context) -> None:
        """Refuses whatever could not run. The scenario's reference has been measured."""
        assert scenario.scheduler
        self._keys = keys = scenario.scheduler
        scenario, self._context = apply_preset(scenario), context
        self._notes, self._traffic_notes = list[str](), dict[str, None]()
        rules = rules_of(keys.traffic) if scenario._has_arrivals else []
        kinds = [*scenario.jobs, *(rule.job(rule.min_ranks) for rule in rules)]
        self._runner = runner = Runner(scenario, kinds, context)
        for warning in runner.idle.plan.warnings:
            context.announce(f"Warning: {warning}")
        self._scenario = scenario.model_copy(
            update={key: getattr(runner.idle.scenario, key) for key in ("network", "policy")}
        )
        self._placer = Placer(runner.fabric, scenario.seed)
        jobs = submissions_of(scenario, keys, runner.fabric, self._notes)
        admission.check_fit(jobs, self._placer, runner.fabric)
        machine, reference = HealthyMachine(scenario, context), keys.reference or Reference()
        self._accounts = admission.open_accounts(jobs, reference, machine, runner, self._traffic_notes)
        self._until_s = long_time_s(scenario.duration) if scenario.duration else math.inf
        admission.check_checkpoints(self._accounts, self._until_s)
        self._blank = runner.run(runner.idle.plan)  # with no traffic, it has every key and column

    def run(self, on_progress: Callable[[float, float], None]) -> Result:
        keys, accounts, fabric, rows = self._keys, self._accounts, self._runner.fabric, self._scenario.output.max_rows
        servers, ledger = self._placer.domains.servers, Ledger(self._blank, None if rows == "all" else rows)
        pacer = Pacer(Sampler(self._runner, keys, ledger, servers), ledger, keys.precision, len(fabric.ports))
        place = partial(admission.place, self._placer)
        events = Events(keys, accounts, pacer, place, fabric.compute_hosts, self._scenario.seed)
        if notice := forecast(accounts, self._until_s, servers):
            self._context.announce(notice)

        def on_change() -> None:
            on_progress(max(1 - events.unfinished / len(accounts), events.now_s / self._until_s), events.now_s)

        status, waiting = "completed", list[str]()
        try:
            events.run(self._until_s, on_change)
        except StandstillError as error:
            status, waiting = error.status, error.waiting
        except KeyboardInterrupt:
            status = "interrupted"
        return self._result(
            Figures(accounts, events.now_s), ledger, pacer.changes, {"status": status, "waiting": waiting}
        )

    def _result(self, figures: Figures, ledger: Ledger, changes: int, ending: dict[str, Any]) -> Result:
        keys, scenario = self._keys, self._scenario
        own = figures.summary(self._runner.fabric.compute_hosts, long_time_s(scenario.warmup), ledger, changes)
        own |= {"queue": keys.queue, "placement": keys.placement, "reference": keys.reference and keys.reference.name}
        summary: dict[str, Any] = self._blank.summary | ledger.summary() | ending
        del summary["packet_delay_s"], summary["queue_bytes"]  # the idle run's; no sample's are kept
        summary |= {"name": scenario.name, "scheduler": own}
        summary |= {"assumptions": self._assumptions(), "makespan_s": figures.makespan_s, "jobs": figures.jobs}
        if scenario.engine != "flow":
            share = ledger.simulated_hops / max(summary["network"]["data_packet_hops"], 1)
            summary |= {"engine": "hybrid", "hybrid": {"skipped_share": max(1 - share, 0.0), "check": None}}
        made = figures.tables(ledger.samples) | {name: ledger.table(name) for name in ("messages", "collectives")}
        return Result(summary, scenario, partial(_table, made, self._blank), dict[str, bytes]().__getitem__)

    def _assumptions(self) -> list[str]:
        """Those of the idle run, but for what it says of its jobs."""
        scenario, idle, reference = self._scenario, self._runner.idle, self._keys.reference
        of_idlers, traffic = {*idle.plan.program.assumptions, idle.plan.mix.describe()}, list(self._traffic_notes)
        sentences = {
            "Each logged or generated job has the iterations that would fill its duration, alone, well placed and with "
            f"no queues, on the reference: {reference and reference.name}.": reference,
            "Percentiles and the network's counters are those of samples, weighted to stand for the run.": True,
            'The scheduler always samples, so engine = "packet" runs as "hybrid".': scenario.engine == "packet",
            "hybrid.step is unused, as the scheduler's samples use no fluid.": scenario.hybrid.step,
            "output.series_interval is unused, as the scheduler keeps no series.": scenario.output.series_interval,
        }
        more = len(traffic) - _MOST_TRAFFIC_NOTES
        return [
            *(sentence for sentence, applies in sentences.items() if applies),
            *self._notes,
            *(note for note in idle.assumptions if note not in of_idlers),
            *self._blank.outcome.notes * (scenario.engine == "flow"),
            *traffic[:_MOST_TRAFFIC_NOTES],
            *[f"{more:,} more notes on the jobs' traffic are left out."] * (more > 0),
        ]


def _table(made: dict[str, pl.DataFrame], blank: RunRecord, name: str) -> pl.DataFrame:
    return made[name] if name in made else getattr(tables, name)(blank).clear()
