"""The phases of the training loop."""

from enum import Enum


class Phase(Enum):
    """Each value is the activity that is displayed, and its reason. Names are stored in metrics."""

    ROLLING_OUT = (
        "Training",
        "The agent collects rollouts, and learns from the current reward model.",
    )
    ASKING = "Choosing pairs", "The schedule allows more labels."
    WAITING = "Waiting for labels", "Training must not get far ahead of the label schedule."
    FITTING = "Fitting the reward", "There are new labels to learn from."
    IMPROVING = "Training", "As above; the two alternate too fast to be told apart."
    SAVING = "Saving", "A checkpoint is due."
    PAUSED = "Paused", "Everything is saved, and nothing moves until you continue."

    def __init__(self, activity: str, reason: str) -> None:
        self.activity, self.reason = activity, reason

    @property
    def metric_name(self) -> str:
        """The metric that records this phase's share of wall-clock time."""
        return f"time_{self.name.lower()}"
