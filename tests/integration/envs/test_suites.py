"""Finding other projects' environments by their usual ids, and the files that a task names."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import pytest

import rlhf
from rlhf.config.tasks import find_task
from tests.support.paths import EXAMPLES
from tests.support.rollouts import collect_steps
from tests.support.toy_envs import train_run


@pytest.mark.parametrize(
    "name", ["PongNoFrameskip-v4", "ale_py:PongNoFrameskip-v4", "Pong-v0", "ale_py:ALE/Pong-v5"]
)
def test_old_atari_id_names_the_preset(name):
    task, preset = find_task(name), find_task("pong")
    assert (task.name, task.view, task.action_repeat) == ("ALE/Pong-v5", preset.view, 4)


@pytest.mark.parametrize(
    ("name", "package", "requirement"),
    [
        ("dm_control/walker-walk-v0", "shimmy", "shimmy[dm-control]"),
        ("PointMaze_UMaze-v3", "gymnasium_robotics", "gymnasium-robotics"),
        ("Meta-World/reach-v3", "metaworld", "metaworld"),
        ("MiniGrid-Empty-5x5-v0", "minigrid", "minigrid"),
        ("highway-fast-v0", "highway_env", "highway-env"),
        ("LunarLander-v3", "Box2D", "gymnasium[box2d]"),
    ],
)
def test_suite_is_found_or_its_install_command_is_given(name, package, requirement):
    if find_spec(package):
        assert collect_steps(name, 2, envs=1).observations.any()
        return
    with pytest.raises(rlhf.UserError, match="pip install") as error:
        find_task(name)
    assert requirement in str(error.value) and "\n" not in str(error.value)


def test_meta_world_family_gives_the_command_for_one_task():
    with pytest.raises(rlhf.UserError, match="rlhf train Meta-World/reach-v3"):
        find_task("Meta-World/MT1")


def test_task_files_paths_and_modules_are_relative_to_it(monkeypatch):
    (directory := Path("tasks").resolve()).mkdir()
    model = Path(gym.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"
    shutil.copy(model, directory / "cart.xml")
    shutil.copy(EXAMPLES / "harbour.py", directory / "beside.py")
    (directory / "boat.toml").write_text('factory = "beside:Harbour"')
    (directory / "cart.toml").write_text(
        'env = "InvertedPendulum-v5"\narguments = {xml_file = "cart.xml"}'
    )
    assert find_task("tasks/boat.toml").spaces.vector_size == 6
    train_run("tasks/cart.toml", db=(db := Path("rlhf.db").resolve()))
    monkeypatch.chdir("/")
    assert rlhf.evaluate("run", db, episodes=1)["true_return"] > 0


def test_cheetah_leaves_no_warning_and_no_log_file(capfd):
    collect_steps("HalfCheetah-v5", 2)
    assert capfd.readouterr().err == "" and not any(Path().iterdir())
