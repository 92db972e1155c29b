import pytest

from rlhf import UserError
from rlhf.storage import schema
from rlhf.storage.repositories import checkpoints, metrics, runs
from tests.support.corruption import corrupt_latest_checkpoint
from tests.support.queries import find_latest_checkpoint

pytestmark = pytest.mark.usefixtures("each_database")


@pytest.fixture
def corrupted(stored):
    """A finished run with checkpoints at steps 10 and 20, of which the second is corrupt."""
    for step in 10, 20:
        stored.write(checkpoints.add_checkpoint, checkpoints.Checkpoint(step, b"%d" % step), 20)
        stored.write(metrics.add_metrics, step, {})
    stored.write(runs.update_run, steps=20, status="finished")
    stored.write(corrupt_latest_checkpoint)
    return stored


def test_only_milestones_and_two_latest_are_retained(stored):
    with stored.db.write() as tx:
        for step in range(1, 101):
            checkpoints.add_checkpoint(
                tx, stored.run.id, checkpoints.Checkpoint(step, b"%d" % step), 100
            )
    retained_steps = [row.step for row in stored.list_rows(schema.checkpoints)]
    assert retained_steps == [1, *range(10, 100, 10), 99, 100]
    assert len(stored.list_rows(schema.blobs)) == len(retained_steps)
    assert stored.read(find_latest_checkpoint) == checkpoints.Checkpoint(100, b"100")


def test_corrupt_checkpoint_is_not_resolved(corrupted):
    with pytest.raises(UserError, match="step 20 is damaged"), corrupted.db.read() as tx:
        checkpoints.resolve_checkpoint(tx, "run")


def test_rewind_returns_to_latest_intact_checkpoint(corrupted):
    assert corrupted.write(checkpoints.rewind_run) == checkpoints.Checkpoint(10, b"10")
    run = corrupted.read(runs.get_run)
    assert (run.steps, run.status) == (10, "stopped")
    assert corrupted.read(metrics.list_metrics) == [{"step": 10}]
    corrupted.write(corrupt_latest_checkpoint)
    assert corrupted.write(checkpoints.rewind_run) is None
    assert corrupted.list_rows(schema.blobs) == []
