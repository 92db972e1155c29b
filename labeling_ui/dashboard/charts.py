"""The chart data that `static/charts.js` draws, and the charts of a run's metrics."""

import re
from dataclasses import dataclass
from typing import Literal

from rlhf.core.phase import Phase

History = list[dict[str, float]]


@dataclass
class Line:
    name: str
    x: list[float]
    y: list[float]
    band: tuple[list[float], list[float]] | None = None
    notes: list[str] | None = None  # one tooltip per point; the points then get markers
    is_reference: bool = False  # a target or a threshold, rather than a measurement
    key: str = ""  # identifies the line in every chart; by default, its name in this one
    color: str = ""


@dataclass
class Chart:
    title: str
    hint: str
    lines: list[Line]
    x_title: str = "steps"
    kind: Literal["lines", "fractions", "stacked"] = "lines"

    @property
    def id(self) -> str:
        return re.sub(r"\W+", "-", self.title.lower())

    def list_rows(self) -> list[list[object]]:
        """Return a header and one row per point, unsmoothed."""
        rows: list[list[object]] = [["line", self.x_title, self.title, "min", "max"]]
        for line in self.lines:
            points = zip(line.x, line.y, *(line.band or [[None] * len(line.x)] * 2), strict=True)
            rows += [[line.name, *point] for point in points]
        return rows


@dataclass(frozen=True)
class ChartSpec:
    title: str
    hint: str
    metrics: str | dict[str, str]  # one metric, or the name of each metric's line
    kind: Literal["lines", "stacked"] = "lines"

    def build_chart(self, history: History) -> Chart:
        """Return a chart against steps, with a line for each metric that `history` contains."""
        names = {self.metrics: self.title} if isinstance(self.metrics, str) else self.metrics
        lines = []
        for metric, name in names.items():
            if rows := [row for row in history if metric in row]:
                x, y = ([row[key] for row in rows] for key in ("step", metric))
                lines.append(Line(name, x, y, is_reference=metric == "labels_due"))
        return Chart(self.title, self.hint, lines, kind=self.kind)


TRUE_RETURN = ChartSpec("True return", "From the task's own reward, in training.", "true_return")
TRUE_REWARD = ChartSpec("True reward per step", "From the task, in training.", "true_reward")
BUILT_IN_RETURN = ChartSpec(
    "Built-in reward's return", "It does not measure this run's own goal or rater.", "true_return"
)
PREDICTED_RETURN = ChartSpec(
    "Predicted return", "From the reward model, relative to the first clips.", "predicted_return"
)
LOSS = ChartSpec(
    "Reward loss",
    "Chance level is 0.69.",
    {"training_loss": "training", "validation_loss": "validation"},
)
REWARD_MODEL = [
    ChartSpec(
        "Labels", "They should follow the schedule.", {"labels": "given", "labels_due": "due"}
    ),
    LOSS,
    ChartSpec("Ensemble disagreement", "Near 1 or above, the members disagree.", "disagreement"),
]
PRIOR = [
    ChartSpec(
        "Prior reward and correction",
        "Per step, in the prior's units. The correction is relative to the first clips.",
        {"prior_reward": "prior", "correction": "correction"},
    ),
    ChartSpec("Correction's share", "Of the reward's spread in training.", "correction_share"),
]
DRIFT = ChartSpec(
    "Drift from the labels",
    "The warning fires while both are over 1.",
    {"unfamiliarity": "unfamiliar", "unreliability": "unreliable"},
)
SPEED = ChartSpec("Steps per second", "Including time spent waiting.", "steps_per_second")
TIME = ChartSpec(
    "Where the time goes",
    "Excluding pauses.",
    {p.metric_name: p.name.lower().replace("_", " ") for p in Phase if p is not Phase.PAUSED},
    "stacked",
)
AGENT = [
    ChartSpec("Negative entropy", "It rises as the agent explores less.", "agent_entropy_loss"),
    ChartSpec("Explained variance", "Of returns, by value estimates.", "agent_explained_variance"),
    ChartSpec(
        "Size of an update",
        "The KL divergence from the previous policy.",
        {"agent_approx_kl": "KL", "agent_kl_divergence_loss": "KL"},
    ),
    ChartSpec("Critic loss", "The Q-functions' squared TD error.", "agent_critic_loss"),
    ChartSpec("Actor loss", "It falls as the policy's Q-values rise.", "agent_actor_loss"),
    ChartSpec("Entropy coefficient", "The weight of the entropy bonus.", "agent_ent_coef"),
]
_SPECS = {
    spec.metrics: spec
    for spec in (TRUE_RETURN, TRUE_REWARD, PREDICTED_RETURN, SPEED, *REWARD_MODEL, *PRIOR, *AGENT)
    if isinstance(spec.metrics, str)
} | {"validation_loss": ChartSpec("Validation loss", LOSS.hint, "validation_loss")}


def get_spec(metric: str) -> ChartSpec:
    """Return the chart of one metric. One with no chart of its own is titled with its name."""
    return _SPECS.get(metric) or ChartSpec(metric, "", metric)
