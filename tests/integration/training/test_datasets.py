"""`rlhf label`, and --demonstrations."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest

import rlhf
from rlhf.config.tasks import find_task, name_dataset
from rlhf.envs.custom.capture import decompress_frame
from rlhf.envs.dataset.episodes import Dataset
from rlhf.envs.dataset.frames import open_frame_reader
from rlhf.envs.video import encode_video
from rlhf.labeling_ui.dashboard.artifact_requests import request_due_artifacts
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, judgments, runs
from tests.support.datasets import SLIDER, SliderExpert, draw_slider, record_dataset
from tests.support.queries import query_run
from tests.support.toy_envs import EarlyTerminationEnv

SMALL = {"rater": "oracle", "labels": 20, "rounds": 2, "fit_updates": 10, "threads": 1}
LABEL = SMALL | {"rollout_steps": 256, "steps": 768, "clip_seconds": 0.3, "name": "run"}
TRAIN = SMALL | {"steps": 512, "envs": 2, "isolation": "none", "name": "run"}


def list_labeled_clips():
    with Database() as db, db.read() as tx:
        labels = judgments.list_labels(tx, runs.get_run_by_name(tx, "run").id)
        return [
            clips.load_clip(tx, id_) for x in labels for id_ in (x.first_clip_id, x.second_clip_id)
        ]


def test_reward_ranks_unseen_states_and_survives_export_and_a_moved_dataset(run_cli):
    path = record_dataset()
    assert rlhf.label(path, **LABEL | {"labels": 40}).labels == 40
    states = np.stack([np.linspace(-2, 1, 20), np.zeros(20)], axis=1)
    rewards = rlhf.load_reward("run")(states, np.full((20, 1), 2), states)
    assert np.corrcoef(rewards, states[:, 0])[0, 1] > 0.8
    assert "no agent" in run_cli("export-policy", "run", "policy.onnx")[2]

    assert (
        run_cli("export", "run", "exported")[0]
        == run_cli("import", "exported", "--db=b.db")[0]
        == 0
    )
    assert "names a dataset" in run_cli("resume", "run", "--labels=41", "--db=b.db")[2]
    assert "--dataset" in run_cli("relabel", "run", "./copy-v0", "--db=b.db")[2]
    moved = path.rename("moved-v0")
    assert rlhf.resume("run", task=moved, labels=41, db="b.db").labels == 41
    assert "no Minari dataset" in run_cli("resume", "run", "--labels=41")[2]


def test_reward_trains_an_agent_in_the_environment():
    rlhf.label(record_dataset(), env=SLIDER, isolation="none", **LABEL | {"clip_seconds": 1})
    options = {"steps": 128, "envs": 2, "isolation": "none"}
    assert rlhf.train(SLIDER, reward_from="run", **options).labels == 20


def test_reward_trains_an_agent_whatever_the_rate_at_which_its_clips_played():
    rlhf.label(record_dataset(episode_count=4), **LABEL)  # at 30 steps per second, and not 8
    options = {"steps": 64, "envs": 2, "isolation": "none", "name": "agent"}
    assert rlhf.train(SLIDER, reward_from="run", **options).labels == 20
    with Database() as db, db.read() as tx:
        assert runs.get_run_by_name(tx, "agent").settings.clip_seconds == 9 / 8


def test_imported_run_keeps_the_stock_environment_that_renders_it(run_cli):
    path = record_dataset(env=gym.make("CartPole-v1"), episode_count=4, with_spec=True)
    rlhf.label(path, record_frames=True, isolation="none", **LABEL | {"labels": 2})
    run_cli("export", "run", "exported")
    run_cli("import", "exported", "--db=b.db")
    assert rlhf.resume("run", task=path, labels=3, db="b.db").labels == 3


def test_axes_of_length_one_are_ignored_and_text_infos_are_decoded():
    def edit(episode):
        rewards, infos = np.reshape(episode.rewards, (-1, 1)), {"phase": ["move"] * 31}
        return {"actions": episode.actions[:, 0], "rewards": rewards, "infos": infos}

    clips = []
    rater = {"rater": lambda left, _: clips.append(left) or "left", "labels": 2}
    rlhf.label(path := record_dataset(episode_count=2, edit=edit), **LABEL | rater)
    assert clips[0].actions.shape == (9, 1) and clips[0].infos[0] == {"phase": "move"}
    assert Dataset(path).read_episode(0).rewards.shape == (30,)


def test_episode_without_its_last_observation_is_refused_when_the_dataset_opens():
    path = record_dataset(episode_count=2, edit=lambda x: {"observations": x.observations[:-1]})
    with pytest.raises(rlhf.UserError, match=r"shape \(30, 2\), and need \(31, 2\)"):
        Dataset(path)


@pytest.mark.parametrize("layout", ["channels first", "channels last", "color frames"])
def test_stack_of_images_shows_its_newest_frame(layout):
    frames = [np.full((31, 20, 24), value, np.uint8) for value in range(6)]
    stacks = np.stack(frames, axis=-1 if layout == "channels last" else 1)
    stacks = stacks[..., None].repeat(3, -1) if layout == "color frames" else stacks
    path = record_dataset(episode_count=1, edit=lambda _: {"infos": {"camera": stacks}})
    task = find_task(name_dataset(path))
    [frame] = open_frame_reader(task.dataset, task, ExitStack())(0, [0])
    np.testing.assert_array_equal(decompress_frame(frame), np.full((20, 24, 3), 5))


def test_or_resume_refuses_a_dataset_that_has_changed():
    rlhf.label(path := record_dataset(episode_count=4), **LABEL)
    assert rlhf.label("logs-v0", or_resume=True, **LABEL).status == "finished"
    shutil.rmtree(path)
    with pytest.raises(rlhf.UserError, match="has changed since"):
        rlhf.label(record_dataset(episode_count=5), or_resume=True, **LABEL)


@pytest.mark.parametrize("source", ["images", "videos", "env"])
def test_each_frame_shows_the_state_after_its_step(source):
    path = record_dataset(episode_count=3, with_images=source == "images")
    if source == "videos":
        (path / "videos").mkdir()
        for episode in minari.MinariDataset(path / "data"):
            video = encode_video(map(draw_slider, episode.observations[:, 0]), 0.1)
            (path / "videos" / f"episode_{episode.id}.mp4").write_bytes(video)
    env = SLIDER if source == "env" else None
    options = {"labels": 3, "clip_seconds": 1, "record_frames": True, "isolation": "none"}
    rlhf.label(path, env=env, **LABEL | options)
    for clip in list_labeled_clips():
        brightness = [decompress_frame(state).mean() for state in clip.render_states]
        np.testing.assert_allclose(brightness, 128 + 40 * clip.next_observations[:, 0], atol=4)
        assert len(brightness) == {"images": 30, "videos": 10, "env": 8}[source]


def test_replay_that_diverges_late_is_refused_before_a_run_exists():
    def edit(episode):
        return {"actions": np.concatenate([episode.actions[:20], 4 - episode.actions[20:]])}

    path = record_dataset(episode_count=1, edit=edit)
    with pytest.raises(rlhf.UserError, match="step 20 differs"):
        rlhf.label(path, env=SLIDER, record_frames=True, isolation="none", **LABEL)
    assert not Path("rlhf.db").exists()


def test_recorded_mujoco_robot_is_posed_from_its_observations():
    path = record_dataset(env=gym.make("Hopper-v5"), episode_count=1, with_spec=True)
    task = find_task(name_dataset(path))
    assert task.step_seconds == 0.008
    with ExitStack() as stack:
        first, last, again = open_frame_reader(task.dataset, task, stack)(0, [0, 9, 0])
    assert first == again != last


def test_relabeled_returns_count_a_termination_as_the_end_of_rewards():
    path = record_dataset(env=EarlyTerminationEnvWithReward(), episode_count=60)
    rlhf.label(path, **LABEL | {"labels": 40, "clip_seconds": 1})
    relabeled = minari.MinariDataset(rlhf.relabel("run", Path("out-v0")) / "data")
    lengths, returns = np.transpose([(len(x), x.rewards.sum()) for x in relabeled])
    assert lengths.tolist() == [len(x) for x in minari.MinariDataset(path / "data")]
    with pytest.raises(rlhf.UserError, match="exists"):
        rlhf.relabel("run", Path("out-v0"))
    assert np.corrcoef(lengths, returns)[0, 1] > 0.8


class EarlyTerminationEnvWithReward(EarlyTerminationEnv):
    """Each step earns 1, and the observation does not give away their number."""

    def step(self, action):
        _, _, terminated, truncated, info = super().step(action)
        return np.zeros(1, np.float32), 1.0, terminated, truncated, info


def test_unusable_datasets_are_refused_before_a_run_exists(run_cli, monkeypatch):
    path = record_dataset(episode_count=2, with_rewards=False)
    assert "has no rewards" in run_cli("label", "logs-v0", "--rater=oracle")[2]
    assert "has no images" in run_cli("label", "logs-v0")[2]
    errors = run_cli("train", "reacher", "--demonstrations=logs-v0")[2]
    assert "Box(-3, 3, (2,), float32)" in errors and "Box(-inf, inf, (10,), float32)" in errors
    file = path / "data" / "main_data.hdf5"
    file.write_bytes(file.read_bytes()[:5000])
    assert f"Cannot read the dataset {path}" in run_cli("label", "logs-v0")[2]
    monkeypatch.setitem(sys.modules, "minari", None)
    assert "pip install 'minari[hdf5]'" in run_cli("label", "logs-v0")[2]
    assert not Path("rlhf.db").exists()


def test_demonstrations_seed_the_policy_and_the_clips_and_are_named_after_an_import(run_cli):
    path = record_dataset(policy=SliderExpert())
    rlhf.train(SLIDER, demonstrations=path, record_frames=True, **TRAIN | {"warmup": 1})
    assert rlhf.evaluate("run")["true_return"] > -10  # a random policy gets about -40
    recorded = {Dataset(path).read_episode(index).observations[0, 1] for index in range(40)}
    is_recorded = [clip.observations[0, 1] in recorded for clip in list_labeled_clips()]
    assert 0 < sum(is_recorded) < len(is_recorded)

    assert (
        run_cli("export", "run", "exported")[0]
        == run_cli("import", "exported", "--db=b.db")[0]
        == 0
    )
    resume = "resume", "run", "--steps=600", "--db=b.db", f"--task={SLIDER}"
    assert f"--demonstrations {path}" in run_cli(*resume)[2]
    assert run_cli(*resume, "--demonstrations=logs-v0")[0] == 0


def test_moved_demonstrations_fail_no_run_and_can_be_named_by_a_branch(monkeypatch):
    monkeypatch.setattr("rlhf.training.starting_point._IMITATION_UPDATES", 2)
    path = record_dataset(episode_count=2)
    rlhf.train(SLIDER, demonstrations=path, **TRAIN | {"steps": 64})
    moved, branch = path.rename("moved-v0"), {"branch_from": "run", "steps": 32, "name": "branch"}
    with pytest.raises(rlhf.UserError, match="no Minari dataset"):
        rlhf.resume("run", steps=1000)
    with pytest.raises(rlhf.UserError, match="no Minari dataset"):
        rlhf.train(SLIDER, **branch)
    assert query_run(runs.get_run).status == "finished"
    assert rlhf.train(SLIDER, demonstrations=moved, **branch).status == "finished"


def test_preset_replays_its_demonstrations_for_clips():
    path = record_dataset(env=rlhf.make_env("reacher"), episode_count=2)
    rlhf.train("reacher", demonstrations=path, algo="ppo", **TRAIN | {"steps": 128})
    targets = {Dataset(path).read_episode(index).observations[0, 4] for index in range(2)}
    shown = [clip for clip in list_labeled_clips() if clip.observations[0, 4] in targets]
    assert shown
    for clip in shown:
        np.testing.assert_allclose(
            np.cos(clip.render_states[:, 0]), clip.next_observations[:, 0], atol=1e-5
        )


def test_dashboard_requests_a_review_but_no_episode():
    rlhf.label(record_dataset(episode_count=4), **LABEL)
    with Database() as db:
        with db.read() as tx:
            run = runs.get_run_by_name(tx, "run")
        assert request_due_artifacts(db, run, "episode", is_page_load=True) == []
        assert len(request_due_artifacts(db, run, "review", is_page_load=True)) == 1
