import re
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlhf
from tests.support.settings import TINY

SETTINGS = TINY | {"rater": "oracle", "labels": 16, "steps": 3000, "rollout_steps": 32}
METRICS_PAGE = Path(__file__).parents[3] / "docs/metrics.md"


def test_callback_and_tensorboard_get_the_stored_rows_across_a_resume():
    rows = []
    rlhf.train("reacher", name="run", callback=rows.append, tensorboard="logs", **SETTINGS)
    rlhf.resume("run", steps=4000, callback=rows.append, tensorboard="logs")

    assert rows == rlhf.load_metrics("run") and rows[-1]["step"] >= 4000
    events = EventAccumulator("logs/run").Reload().Scalars("true_reward")
    assert [event.step for event in events] == [row["step"] for row in rows]
    assert [event.value for event in events] == pytest.approx([row["true_reward"] for row in rows])


def test_failing_callback_stops_the_run_and_loses_nothing():
    with pytest.raises(rlhf.UserError, match=r"callback.*ZeroDivisionError"):
        rlhf.train("reacher", name="run", callback=lambda row: 1 / 0, **SETTINGS)

    assert rlhf.resume("run").status == "finished"
    steps = [row["step"] for row in rlhf.load_metrics("run")]
    assert steps == sorted(set(steps))


@pytest.mark.parametrize("algo", ["ppo", "a2c", "trpo", "sac"])
def test_manual_explains_every_metric(algo):
    small = {"steps": 300, "envs": 2, "labels": 30, "clip_seconds": 0.2, "minibatch": 64}
    run = rlhf.train("reacher", algo=algo, **SETTINGS | small)

    recorded = {name for row in rlhf.load_metrics(run.name) for name in row}
    assert recorded - set(re.findall(r"`(\w+)`", METRICS_PAGE.read_text())) == set()
