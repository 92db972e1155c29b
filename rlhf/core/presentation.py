"""What the pages need of a run's task. It is stored, since the web process loads no task."""

from pydantic import BaseModel, ConfigDict, Field


class Presentation(BaseModel):
    model_config = ConfigDict(frozen=True)

    advice: tuple[str, ...] = ()
    playback_rate: float = Field(default=1, ge=0.25, le=1)
    has_own_goal: bool = False  # given with --goal, in place of the task's
