"""One run of imitation's preference comparisons on a MuJoCo preset, in a separate virtualenv.

It gets its best case: a lean simulator, noise-free labels, one reward network, a short first fit
and one torch thread. It prints when training ended, and the agent's return.
"""

import json
import sys
import time
from functools import partial
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
import torch
from imitation.algorithms import preference_comparisons as comparisons
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

# Not `presets`, which imports a newer Gymnasium than imitation allows.
from rlhf.envs.mujoco import observations, rewards
from rlhf.envs.mujoco.state import State


class PresetEnv(gym.Env):
    """imitation's Gymnasium has no v5 tasks, so `config` gives the model and initial states."""

    def __init__(self, config: dict[str, Any], episode_steps: int) -> None:
        self._observation_function = getattr(observations, config["observation_function"])
        self._reward_function = getattr(rewards, config["reward_function"])
        self._model = mujoco.MjModel.from_xml_path(config["model"])
        self._data, self._config = mujoco.MjData(self._model), config
        self._state, self._episode_steps = State(self._model, self._data), episode_steps
        shape = self._compute_observation().shape
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.action_space = gym.spaces.Box(*self._model.actuator_ctrlrange.astype(np.float32).T)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        mujoco.mj_resetData(self._model, self._data)
        initial_states, self._steps_left = self._config["initial_states"], self._episode_steps
        self._data.qpos, self._data.qvel = initial_states[
            self.np_random.integers(len(initial_states))
        ]
        mujoco.mj_forward(self._model, self._data)
        return self._compute_observation(), {}

    def step(self, action: Any) -> Any:
        previous_qpos, self._data.ctrl = self._data.qpos.copy(), action
        mujoco.mj_step(self._model, self._data, self._config["substeps"])
        self._steps_left -= 1
        # As `MujocoTask.compute_true_reward`.
        rates = (self._state.qpos - previous_qpos) / self._config["decision_seconds"]
        reward = float(self._config["action_repeat"] * self._reward_function(self._state, rates))
        return self._compute_observation(), reward, False, not self._steps_left, {}

    def _compute_observation(self) -> Any:
        return np.concatenate(self._observation_function(self._state), axis=-1, dtype=np.float32)


def main(config: dict[str, Any]) -> None:
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    mujoco.set_mju_user_warning(lambda _: None)
    ppo_options = config["agent"]
    silent_logger = logger.configure(config["log_directory"], format_strs=[])
    random = np.random.default_rng(config["seed"])
    env = DummyVecEnv(
        [partial(PresetEnv, config, config["training_episode_steps"])] * ppo_options.pop("envs")
    )
    network = {
        "features_extractor_class": NormalizeFeaturesExtractor,
        "features_extractor_kwargs": {"normalize_class": RunningNorm},
        "log_std_init": ppo_options.pop("log_std"),
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }
    ppo = PPO("MlpPolicy", env, seed=config["seed"], policy_kwargs=network, **ppo_options)
    spaces = env.observation_space, env.action_space
    inputs = {"use_state": False, "use_next_state": True, "normalize_input_layer": RunningNorm}
    reward = NormalizedRewardNet(BasicRewardNet(*spaces, **inputs), RunningNorm)
    model, loss = comparisons.PreferenceModel(reward), comparisons.CrossEntropyRewardLoss()
    # It trains once more than its iterations, and rounds each time up to a whole rollout.
    rollout_size, iterations = ppo.n_steps * ppo.n_envs, 20
    steps_per_iteration = round(config["steps"] / (iterations + 1) / rollout_size) * rollout_size
    comparisons.PreferenceComparisons(
        comparisons.AgentTrainer(ppo, reward, env, random, custom_logger=silent_logger),
        reward,
        iterations,
        comparisons.RandomFragmenter(random, warning_threshold=0),
        comparisons.SyntheticGatherer(temperature=0, sample=False),
        comparisons.BasicRewardTrainer(model, loss, random, epochs=3),
        fragment_length=config["clip_steps"],
        initial_epoch_multiplier=20,
        custom_logger=silent_logger,
    ).train(steps_per_iteration * iterations, config["labels"])
    end_time = time.time()
    evaluation_env = VecMonitor(
        DummyVecEnv([partial(PresetEnv, config, config["evaluation_episode_steps"])] * 10)
    )
    evaluation_env.seed(0)
    mean_return = float(np.mean(evaluate_policy(ppo, evaluation_env, 10)[0]))
    print(
        json.dumps(
            {"end_time": end_time, "steps": ppo.num_timesteps, "return": round(mean_return, 1)}
        )
    )


if __name__ == "__main__":
    main(json.load(sys.stdin))
