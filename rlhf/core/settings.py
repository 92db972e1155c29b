"""Every setting of a run. The flags, TOML keys, stored record and reference come from here."""

import reprlib
import sys
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import psutil
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from rlhf.core.errors import UserError, format_suggestion

MAX_LABELS = 1_000_000
MAX_STEPS = 10**12

PATH_SETTINGS = "initial_policy", "vec_normalize", "demonstrations"  # whose letter case matters
_MAX_PATH_LENGTH = 4096

Model = TypeVar("Model", bound=BaseModel)
Options = TypeVar("Options")

MIN_CLIP_LENGTHS = 4  # that each environment runs before clips are cut, so that they are varied
UNIMPORTABLE_PREFIX = "function"  # names a component that only its Python caller can supply


def is_user_component(name: str) -> bool:
    return ":" in name or name.partition(" ")[0] == UNIMPORTABLE_PREFIX


def _setting(group: str, default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"group": group}, **limits)


class Settings(BaseModel):
    """These defaults have the lowest precedence: see `rlhf.config.resolution`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    rater: str = _setting(
        "Run",
        "human",
        "Who compares clips: human, a synthetic rater, or module:function.",
        max_length=200,
    )
    labels: int = _setting("Run", 700, "How many labels to collect.", ge=1, le=MAX_LABELS)
    steps: int = _setting(
        "Run", 1_000_000, "Decisions to train for, rounded up to a rollout.", ge=1, le=MAX_STEPS
    )
    seed: int = _setting("Run", 0, "Seeds every random choice in training.", ge=0, lt=2**32)
    algo: Literal["ppo", "a2c", "trpo", "sac"] = _setting("Run", "ppo", "How the agent learns.")
    reward: Literal["learned", "true"] = _setting(
        "Run", "learned", "With 'true', the agent trains on the scripted reward, with no rater."
    )
    recipe: Literal["default", "paper"] = _setting(
        "Run", "default", "With 'paper', the defaults are those of Christiano et al. (2017)."
    )
    sticky: float = _setting(
        "Run", 0.0, "Probability that a game repeats the last action in a frame.", ge=0, lt=1
    )
    threads: int = _setting("Run", 0, "Cores to use; 0 for all.", ge=0, le=1024)
    isolation: Literal["auto", "full", "none"] = _setting(
        "Run",
        "auto",
        "Your own task's processes: 'full' is one for each copy, and 'none' is the trainer's.",
    )
    env_timeout: float = _setting(
        "Run", 60.0, "Seconds after which your own task's step counts as hung.", gt=0, le=10**6
    )

    initial_policy: str = _setting(
        "Start",
        "none",
        "An agent to start from: a stable-baselines3 FILE.zip, FILE.onnx, or module:name.",
        max_length=_MAX_PATH_LENGTH,
    )
    vec_normalize: str = _setting(
        "Start",
        "none",
        "The initial policy's VecNormalize statistics: FILE.pkl, or off to do without.",
        max_length=_MAX_PATH_LENGTH,
    )
    demonstrations: str = _setting(
        "Start", "none", "A Minari dataset to start from.", max_length=_MAX_PATH_LENGTH
    )
    anchor: float = _setting(
        "Start", 1.0, "Penalty for straying from either of those starts.", ge=0, le=1000
    )
    input_digest: str = Field(default="", max_length=64)  # of those files, and a labeled dataset

    select: str = _setting(
        "Queries",
        "variance",
        "The query selector: variance, information, eventful, random, or module:function.",
        max_length=200,
    )
    clip_seconds: float = _setting("Queries", 1.5, "Length of a clip.", gt=0, le=30)
    candidates: int = _setting("Queries", 10, "Candidate pairs for each query.", ge=1, le=100)
    recent_steps: int = _setting(
        "Queries", 24_576, "Clips are cut from this many of the latest steps.", ge=1, le=10**6
    )
    first_steps: int = _setting(
        "Queries", 1, "The first clips are cut from at least this many steps.", ge=1, le=10**6
    )
    filmed: int = _setting(
        "Queries", 8, "Environments that supply clips, for a game or your own task.", ge=1, le=4096
    )
    record_frames: bool = _setting(
        "Queries", False, "Record your own task's frames though no person rates."
    )
    live_frames: bool = _setting(
        "Queries", False, "Render your own task as it trains, instead of replaying chosen clips."
    )
    warmup: float = _setting("Queries", 0.1, "Share of labels given before training.", ge=0, le=1)
    label_decay: float = _setting(
        "Queries", 0.25, "Share of the steps after which the label rate has halved.", ge=0.001
    )
    label_until: float = _setting(
        "Queries", 0.8, "Share of the steps by which every label is due.", ge=0.001, le=1
    )
    rounds: int = _setting("Queries", 40, "Rounds of querying and fitting.", ge=1, le=10_000)

    reward_network: str = _setting(
        "Reward",
        "auto",
        "A member's network: additive, mlp, transition-mlp, cnn, auto, or module:Class.",
        max_length=200,
    )
    reward_loss: str = _setting(
        "Reward",
        "cross-entropy",
        "The preference loss: cross-entropy, or module:function.",
        max_length=200,
    )
    prior_reward: str = _setting(
        "Reward",
        "none",
        "A reward to which labels teach a correction: env, or module:function.",
        max_length=200,
    )
    members: int = _setting("Reward", 3, "Networks in the reward ensemble.", ge=1, le=32)
    reward_width: int = _setting("Reward", 64, "Units in a member's dense layers.", ge=1, le=2048)
    fit_updates: int = _setting(
        "Reward", 30, "Gradient steps in each fit; 0 for a frozen reward.", ge=0, le=100_000
    )
    first_fit: int = _setting(
        "Reward", 3, "The first fit is this many times as long.", ge=1, le=100
    )
    fit_batch: int = _setting("Reward", 32, "Pairs in each gradient step.", ge=1, le=1024)
    fit_rate: float = _setting("Reward", 1e-3, "The ensemble's learning rate.", gt=0, le=1)
    l2: float = _setting("Reward", 1e-2, "Penalty on squared weights.", ge=0, le=1)
    sparsity: float = _setting(
        "Reward", 0.0, "Penalty on each input that the reward depends on.", ge=0, le=10
    )
    near_zero: bool = _setting(
        "Reward", False, "With sparsity, also weigh each input's absolute value."
    )
    resample: Literal["poisson", "subset"] = _setting(
        "Reward", "poisson", "Each member's labels: a bootstrap, or 85% of them once each."
    )
    adaptive_l2: bool = _setting(
        "Reward", False, "Adapt l2 to hold validation loss at 1.1 to 1.5 times training loss."
    )
    length_power: float = _setting(
        "Reward", 0.5, "A clip's score is its sum, over its length to this power.", ge=0, le=1
    )
    rater_error: float = _setting(
        "Reward", 0.1, "Share of answers assumed to be random, before any evidence.", ge=1e-6, lt=1
    )
    weigh_raters: bool = _setting("Reward", True, "Fit with each rater's estimated error rate.")
    optimism: float = _setting(
        "Reward", 0.0, "Bonus for the members' disagreement, while labels remain.", ge=0, le=10
    )
    reward_spread: float = _setting(
        "Reward", 0.2, "Standard deviation of the reward that the agent gets.", gt=0, le=100
    )

    envs: int = _setting("Agent", 32, "Environments stepped together.", ge=1, le=4096)
    rollout_steps: int = _setting(
        "Agent", 64, "Steps of each environment between updates.", ge=2, le=16_384
    )
    restart_seconds: float = _setting(
        "Agent", 50.0, "Training episodes last this long, if the task's own are longer.", gt=0
    )
    first_restart_seconds: float = _setting(
        "Agent", 0.0, "A robot's training episodes grow from this length; 0 for no growth.", ge=0
    )
    learning_rate: float = _setting(
        "Agent",
        2e-3,
        "The agent's first learning rate. It falls to 0, or in SAC's second half to a tenth.",
        gt=0,
        le=1,
    )
    minibatch: int = _setting(
        "Agent", 512, "Steps per gradient step (PPO, SAC, TRPO's critic).", ge=2
    )
    epochs: int = _setting(
        "Agent", 5, "Passes over each rollout (PPO, TRPO's critic).", ge=1, le=100
    )
    ppo_clip: float = _setting("Agent", 0.2, "PPO's clipping range.", gt=0, le=1)
    gamma: float = _setting("Agent", 0.98, "Discount per decision.", gt=0, le=1)
    gae_lambda: float = _setting(
        "Agent", 0.95, "Lambda of the advantage estimate (not SAC).", ge=0, le=1
    )
    entropy: float = _setting("Agent", 0.0, "Entropy bonus (PPO, A2C).", ge=0, le=1)
    log_std: float = _setting(
        "Agent", -1.0, "Log of the first action noise (not SAC).", ge=-5, le=2
    )
    noise_memory: float = _setting(
        "Agent", 0.0, "Correlation in time of half the action noise (not SAC).", ge=0, lt=1
    )
    width: int = _setting("Agent", 64, "Units in the agent's dense layers.", ge=1, le=2048)
    updates_per_step: float = _setting(
        "Agent", 1.0, "Gradient steps for each environment step (SAC).", gt=0, le=100
    )
    return_steps: int = _setting(
        "Agent", 1, "Rewards in a target before it bootstraps (SAC).", ge=1, le=100
    )
    target_rate: float = _setting(
        "Agent", 0.005, "Step of the target critics toward the critics (SAC).", gt=0, le=1
    )
    target_entropy: float = _setting(
        "Agent", -1.0, "The policy's entropy per action dimension (SAC).", ge=-10, le=0.6
    )
    extra_entropy: float = _setting(
        "Agent",
        0.0,
        "Added to target_entropy at first, and 0 by the last label (SAC).",
        ge=0,
        le=10,
    )
    recent_share: float = _setting(
        "Agent", 0.0, "Share of a batch drawn from the newest fifth of replay (SAC).", ge=0, le=1
    )
    critic_norm: bool = _setting("Agent", False, "Normalize the critics' layers (SAC).")

    @model_validator(mode="before")
    @classmethod
    def _convert_booleans(cls, values: dict[str, Any]) -> dict[str, Any]:
        """So that `reward = true` is understood, and `labels = true` is not taken for 1."""
        if not isinstance(values, dict):
            raise ValueError("settings are a table")
        return {k: str(v).lower() if isinstance(v, bool) else v for k, v in values.items()}

    @property
    def core_count(self) -> int:
        process = psutil.Process()
        allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else []
        return self.threads or len(allowed) or psutil.cpu_count() or 1

    def get_restart_seconds(self, step: int) -> float:
        """Return the training episodes' length. It is short at first, when a robot soon falls."""
        shortest = max(self.first_restart_seconds or self.restart_seconds, self.clip_seconds)
        first = min(shortest, self.restart_seconds)
        return first + (self.restart_seconds - first) * min(1, step / self.steps) ** 2

    @property
    def is_off_policy(self) -> bool:
        return self.algo == "sac"

    @property
    def has_initial_skill(self) -> bool:
        return self.initial_policy != "none" or self.demonstrations != "none"

    @property
    def needs_person(self) -> bool:
        return self.rater == "human" and self.reward == "learned"

    @property
    def has_rater(self) -> bool:
        return self.rater != "none" and self.reward == "learned"

    @property
    def has_user_rater(self) -> bool:
        return self.has_rater and is_user_component(self.rater)

    @property
    def needs_frames(self) -> bool:
        return self.needs_person or self.record_frames

    @property
    def needs_true_reward(self) -> bool:
        is_synthetic = self.has_rater and not (self.needs_person or self.has_user_rater)
        return self.reward == "true" or is_synthetic or self.prior_reward == "env"

    def needs_demonstrations(self, is_new_agent: bool) -> bool:
        """A new agent is cloned from them, and a replay buffer reads them at every start."""
        return self.demonstrations != "none" and (is_new_agent or self.is_off_policy)

    def extract_options(self, options_class: type[Options]) -> Options:
        """Return a named tuple of the settings that its fields name."""
        names: tuple[str, ...] = options_class._fields  # type: ignore[attr-defined]
        return options_class(**{name: getattr(self, name) for name in names})


def validate_settings(values: Mapping[str, Any]) -> Settings:
    return validate_model(Settings, values)


def validate_model(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build `model` from user input, or raise a `UserError` that names each invalid value."""
    try:
        instance = model(**values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                hint = format_suggestion(name, model.model_fields)
                problems.append(f"There is no setting {name!r}.{hint}")
            else:
                given = reprlib.repr(problem["input"])
                problems.append(f"{name} cannot be {given}: {problem['msg'].lower()}.")
        raise UserError(" ".join(problems)) from None
    _reject_subnormals(instance)
    return instance


def _reject_subnormals(instance: BaseModel) -> None:
    """Training flushes subnormal floats to 0, after which a field with `gt=0` cannot be read.

    This is not a bound of the field, so that a stored run with such a value still loads.
    """
    for name, field in type(instance).model_fields.items():
        value = getattr(instance, name)
        must_be_positive = any(getattr(bound, "gt", None) == 0 for bound in field.metadata)
        if must_be_positive and value is not None and value < sys.float_info.min:
            raise UserError(f"{name} cannot be {value}: it underflows to 0. Use a larger value.")
