import rlhf
from rlhf.storage import schema
from rlhf.storage.repositories import metrics
from tests.support.queries import query_run
from tests.support.settings import TINY
from tests.support.trained_runs import list_table_rows, patch_script


def test_drift_logs_a_warning_and_resume_queries_unfamiliar_pairs_first(monkeypatch, caplog):
    """The true reward is angular velocity, and the first labels cover only near-zero velocities."""
    patch_script(monkeypatch, "reacher", lambda state, _: state.qvel[..., 0])
    settings = TINY | {"rounds": 10, "fit_updates": 30, "epochs": 5, "log_std": -3}
    rlhf.train("reacher", name="run", rater="oracle", labels=10, warmup=1, steps=15_000, **settings)
    first, *_, last = query_run(metrics.list_metrics)
    assert (first["hacking"], last["hacking"]) == (0, 1)
    assert "exploiting the reward" in caplog.text

    rlhf.resume("run", labels=60, steps=20_000)
    assert {pair.selection for pair in list_table_rows(schema.pairs)[10:19]} == {"unfamiliar"}
    assert query_run(metrics.list_metrics)[-1]["hacking"] == 0
