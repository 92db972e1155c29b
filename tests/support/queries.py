"""Read-only queries on the default database."""

from rlhf.storage.database import Database
from rlhf.storage.repositories import checkpoints, metrics, runs


def query_run(query, name="run"):
    """Return `query(tx, run_id)` for the run `name` of the default database."""
    with Database() as db, db.read() as tx:
        return query(tx, runs.get_run_by_name(tx, name).id)


def read_true_rewards(name="run"):
    return [row["true_reward"] for row in query_run(metrics.list_metrics, name)]


def find_latest_checkpoint(tx, run_id):
    """Return the run's latest intact checkpoint, or None."""
    entries = reversed(checkpoints.list_checkpoints(tx, run_id))
    return next(filter(None, (checkpoints.find_intact_checkpoint(tx, e) for e in entries)), None)
