"""Stored artifacts, as the artifact worker would make them."""

from rlhf.storage.repositories import artifacts, checkpoints


def add_artifact(stored, kind, step, results, video=None):
    with stored.db.write() as tx:
        checkpoints.insert_checkpoint(tx, stored.run.id, checkpoints.Checkpoint(step, b"weights"))
        latest = checkpoints.list_checkpoints(tx, stored.run.id)[-1:]
        artifacts.request_artifacts(tx, stored.run.id, kind, latest)
        artifact = artifacts.list_artifacts(tx, stored.run.id, kind)[-1]
        artifacts.complete_artifact(tx, artifact, results, video)


def add_episode(stored, step, video):
    add_artifact(stored, "episode", step, {"true_return": 1}, video)


def add_review(stored, pair_count):
    """Store a review that predicts the second clip in each of the first `pair_count` pairs."""
    trace = {"score": 0, "mean": [0], "spread": [0]}
    results = {"labels": pair_count, "unfilmed": [], "best": [], "worst": []}
    results["clips"] = dict.fromkeys(range(1, 2 * pair_count + 1), trace)
    results["disputed"] = [{"pair": n, "chance": 0.1} for n in range(1, pair_count + 1)]
    add_artifact(stored, "review", 1, results)
