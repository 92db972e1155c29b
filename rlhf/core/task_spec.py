"""What a run stores of its task."""

from pathlib import PurePath
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

UNIMPORTABLE_FACTORY = "<function>"  # such as a lambda, or a function from a notebook

Reading = Literal["vector", "image", "one-hot", "words", "ignore"]


def _optional_field(default: Any, **limits: Any) -> Any:
    """A field that is not stored at its default, so that the digests of earlier tasks hold."""
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


class TaskSource(BaseModel):
    """How to make a user's environment: the keys of a task file. Code is `module:name`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    env: str = ""
    factory: str = ""
    dataset: str = _optional_field("")  # the directory of recorded episodes, which `env` renders
    arguments: dict[str, JsonValue] = {}
    wrappers: list[str] = []
    script: str = ""
    goal: str = Field(default="Do as well as you can.", min_length=1, max_length=2000)
    hold: int = Field(default=1, ge=1, le=1000)
    fps: float | None = Field(default=None, gt=0, le=10**5)
    episode_seconds: float | None = Field(default=None, gt=0)
    image_side: int = Field(default=48, ge=16, le=128)
    observations: dict[str, Reading] = _optional_field({})  # by dotted key; "" is the whole
    settings: dict[str, JsonValue] = {}

    @field_validator("observations", mode="before")
    @classmethod
    def _flatten_keys(cls, value: Any) -> dict[str, Any]:
        """TOML reads `a.b = "image"` as a nested table."""
        if not isinstance(value, dict):
            return {"": value.lower() if isinstance(value, str) else value}
        return {
            ".".join(filter(None, (key, subkey))): reading
            for key, part in value.items()
            for subkey, reading in cls._flatten_keys(part).items()
        }

    @property
    def name(self) -> str:
        return PurePath(self.dataset).name or self.env or self.factory

    @property
    def names_code(self) -> bool:
        parts = self.factory, self.arguments, self.wrappers, self.script, self.dataset
        return ":" in self.env or any(parts)


class Encoding(BaseModel):
    """How a run reads its environment's values. The defaults are those of releases up to 0.9.0."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    readings: dict[str, Reading] = {}  # by dotted key, where not `get_default_reading`'s
    offsets: dict[str, list[float]] = {}  # a feature is (value - offset) / scale
    scales: dict[str, list[float]] = {}
    rescales_actions: bool = False  # those with very wide, very narrow or one-sided bounds
    has_action_masks: bool = False
    is_memoryless: bool = False  # an observation says nothing about the next; affects defaults
    wrapper_statistics: list[dict[str, JsonValue]] = []


class TaskSpec(BaseModel):
    """Enough to rebuild a run's networks, without a simulator or any of the user's code."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    source: TaskSource | None  # None for a preset
    observation_space: dict[str, Any]
    action_space: dict[str, Any]
    step_seconds: float = Field(gt=0)
    episode_steps: int = Field(ge=1)
    encoding: Encoding = _optional_field(Encoding())
    directory: str = _optional_field("")  # of the task file, for its relative paths and modules
    env_count: int = _optional_field(0, ge=0)  # if the user's object fixes it
    is_vector_env: bool = _optional_field(False)

    @property
    def names_code(self) -> bool:
        """Whether making it runs anything but a registered environment with default arguments."""
        return bool(self.source and (self.source.names_code or self.directory))
