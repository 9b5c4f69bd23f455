"""A run's messages as spans of time, for the timeline's figure and its export."""

from typing import Any

import polars as pl

from fabric.results.result import Result
from fabric.study.labels import UNTAGGED

LINK = pl.format("{}->{}", "node", "peer")


def end_of(result: Result) -> float:
    """When the run ended. The makespan counts from its first start."""
    starts_s: list[Any] = [result.messages["posted_s"].min(), result.port_series["time_s"].min()]
    starts_s += [job["start_s"] for job in result.summary["jobs"]]
    return min((start_s for start_s in starts_s if start_s is not None), default=0.0) + result.summary["makespan_s"]


def sent_messages(result: Result) -> pl.DataFrame:
    """With the sender's `rank`, and `start_s` and `end_s`. One that never arrived lasts to the end of the run."""
    ranks = result.jobs.select(job="name", src="hosts", rank=pl.int_ranges(pl.col("hosts").list.len()))
    ranks = ranks.filter(pl.col("src").list.len() > 0).explode("src", "rank").unique(["job", "src"], keep="first")
    messages = result.messages.join(ranks, on=["job", "src"], how="left")
    return messages.with_columns(start_s="posted_s", end_s=pl.col("arrived_s").fill_null(end_of(result)))


def merged(spans: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Spans of the same keys become one where they overlap."""
    reached_s = pl.col("end_s").cum_max().shift().over(keys)
    is_new = (pl.col("start_s") > reached_s).fill_null(True)
    groups = spans.sort(*keys, "start_s").with_columns(span=is_new.cum_sum()).group_by("span", *keys)
    return groups.agg(pl.col("start_s").min(), pl.col("end_s").max()).sort("span").drop("span")


def owner(rows: pl.DataFrame) -> pl.Expr:
    """A row's job, or its flow's tag."""
    return pl.coalesce("job", "tag", pl.lit(UNTAGGED)) if "tag" in rows.columns else pl.col("job")
