"""A sweep on a Dask cluster."""

from rlhf.storage.database import Database
from rlhf.storage.repositories import checkpoints, runs
from tests.support.polling import wait_until
from tests.support.queries import query_run
from tests.support.sweeps import list_stored_runs, write_sweep_file


def test_run_resumes_from_checkpoint_when_dask_worker_is_killed(services, postgres):
    scheduler = services.start_dask_scheduler()
    workers = [services.start_dask_worker(name, scheduler) for name in ("first", "second")]
    sweep = services.start_rlhf(
        "sweep", "sweep", write_sweep_file(seed=[1, 2], steps=15_000), "--scheduler", scheduler
    )
    run = wait_until(
        lambda: [run for run in list_stored_runs() if run.trainer and run.steps > 2_500]
    )[0]
    with Database() as db, db.read() as tx:
        first_checkpoint = checkpoints.list_checkpoints(tx, run.id)[0]
    [killed_worker] = (
        w for w in workers if run.trainer.pid in [p.pid for p in w.process.children()]
    )
    killed_worker.kill()
    assert query_run(runs.get_run, run.name).status != "finished"
    assert sweep.process.wait(180) == 0
    assert [run.status for run in list_stored_runs()] == ["finished"] * 2
    with Database() as db, db.read() as tx:
        assert checkpoints.list_checkpoints(tx, run.id)[0] == first_checkpoint
    assert not any(worker.process.children() for worker in workers if worker is not killed_worker)
    assert not any(postgres.password in service.log.read_text() for service in services.values())
