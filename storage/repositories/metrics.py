"""A run's metrics, by step."""

import math
from collections.abc import Mapping

import sqlalchemy as sa

from rlhf.storage.schema import metrics, runs


def add_metrics(
    tx: sa.Connection, run_id: int, step: int, values: Mapping[str, float]
) -> dict[str, float]:
    """Store and return `values` without NaN and infinities, which JSON cannot represent."""
    finite = {name: value for name, value in values.items() if math.isfinite(value)}
    tx.execute(metrics.insert(), {"run_id": run_id, "step": step, "metric_values": finite})
    return finite


def list_metrics(tx: sa.Connection, run_id: int) -> list[dict[str, float]]:
    """Return the run's rows in step order, each with a `step` key."""
    query = metrics.select().where(metrics.c.run_id == run_id).order_by(metrics.c.step)
    return [{"step": row.step, **row.metric_values} for row in tx.execute(query)]


def list_latest_metrics(tx: sa.Connection, run_id: int, count: int = 1) -> list[dict[str, float]]:
    """Return the last `count` rows, latest first."""
    query = metrics.select().where(metrics.c.run_id == run_id).order_by(metrics.c.step.desc())
    return [{"step": row.step, **row.metric_values} for row in tx.execute(query.limit(count))]


def get_latest_metrics_by_run(tx: sa.Connection) -> dict[int, dict[str, float]]:
    latest = metrics.alias()
    latest_id = sa.select(latest.c.id).where(latest.c.run_id == runs.c.id)
    latest_id = latest_id.order_by(latest.c.step.desc()).limit(1)
    query = metrics.select().join_from(runs, metrics, metrics.c.id == latest_id.scalar_subquery())
    return {row.run_id: row.metric_values for row in tx.execute(query)}


def delete_metrics_after(tx: sa.Connection, run_id: int, step: int) -> None:
    tx.execute(metrics.delete().where(metrics.c.run_id == run_id, metrics.c.step > step))
