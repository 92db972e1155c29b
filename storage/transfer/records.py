"""The schema of run.json. A change that older exports would not satisfy needs a new format."""

import uuid
from collections.abc import Sized
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rlhf.core.answer import Answer
from rlhf.core.presentation import Presentation
from rlhf.core.provenance import SourceRun
from rlhf.core.schedule import LabelSchedule
from rlhf.core.settings import Settings
from rlhf.core.study import Study
from rlhf.core.task_spec import TaskSpec
from rlhf.storage.repositories.log_entries import Kind
from rlhf.storage.repositories.raters import Role
from rlhf.storage.repositories.runs import ExclusionSnapshot, FinishSnapshot

FORMAT_VERSION = 2

Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Step = Annotated[int, Field(ge=0, lt=2**53)]
Probability = Annotated[float, Field(ge=0, le=1)]
Timestamp = Annotated[float, Field(ge=0, lt=1e11)]


class Record(BaseModel):
    """An alias is the field's key in run.json."""

    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True)


class RaterRecord(Record):
    name: str
    person_id: str = Field(alias="person")
    role: Role
    excluded: bool = False
    revoked: bool = False
    arrived: bool = False
    declined: bool = False
    rejoin_hash: str | None = None
    completion_code: str | None = None
    error_rate: Probability | None = None
    flagged: bool = False
    consents: dict[Count, Timestamp] = {}  # the time of consent, by version


class ClipRecord(Record):
    id: Count
    kind: Literal["pair", "comparison", "episode"]
    agent_step: Step
    end_fraction: Probability | None = None


class PairRecord(Record):
    number: Int32
    first_clip_id: Count
    second_clip_id: Count
    purpose: Literal["training", "practice", "check", "comparison"]
    state: Literal["open", "answered", "retired"]
    selection: str
    agent_step: Step
    predicted: Probability | None
    remaining_answers: Int32 | None = Field(alias="wanted")
    expected: Probability | None
    note: str | None
    comparison_id: Count | None


class JudgmentRecord(Record):
    pair: Int32
    rater: str
    attempt: Count
    answer: Answer
    probability: Probability | None = None
    swapped: bool
    created_at: Timestamp
    seconds: float | None
    report: str | None
    undone: bool = False
    corrections: list[Answer] = []

    @property
    def effective_answer(self) -> Answer:
        return [self.answer, *self.corrections][-1]


class ComparisonRecord(Record):
    id: Count
    first: str
    second: str


class LabelData(Record):
    """A run's pairs and judgments, with the raters and clips that they refer to."""

    raters: list[RaterRecord]
    clips: list[ClipRecord]
    comparisons: list[ComparisonRecord]
    pairs: list[PairRecord]
    judgments: list[JudgmentRecord]

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        clips, numbers = {clip.id for clip in self.clips}, {pair.number for pair in self.pairs}
        names = {r.name for r in self.raters}
        comparison_ids = {None, *(c.id for c in self.comparisons)}
        active = [(j.pair, j.rater) for j in self.judgments if not j.undone]
        attempts = {(j.pair, j.rater, j.attempt) for j in self.judgments}
        distinct: tuple[Sized, ...] = clips, numbers, names, attempts, {*active}
        listed: tuple[Sized, ...] = self.clips, self.pairs, self.raters, self.judgments, active
        if [*map(len, distinct)] != [*map(len, listed)]:
            raise ValueError("a clip, pair, rater or judgment is listed twice")
        for p in self.pairs:
            if (
                not {p.first_clip_id, p.second_clip_id} <= clips
                or p.comparison_id not in comparison_ids
            ):
                raise ValueError(f"pair {p.number} names a clip or comparison that is not listed")
        if any(j.pair not in numbers or j.rater not in names for j in self.judgments):
            raise ValueError("a judgment names a pair or rater that is not listed")
        return self


class CheckpointRecord(Record):
    step: Step
    label_set_version: Count = Field(alias="roster")
    label_set: tuple[Count, str] | None = None  # None in format 1


class RunRecord(Record):
    format: int = FORMAT_VERSION
    export_id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    uid: str = Field(pattern="^[0-9a-f]{32}$")
    name: str
    task: str
    task_spec: TaskSpec | None = Field(alias="definition")
    origin: str = ""
    source: SourceRun | None = None
    goal: str
    presentation: Presentation = Presentation()
    settings: Settings
    versions: dict[str, str]
    schedule: LabelSchedule = Field(alias="plan")
    finished: bool
    steps: Step
    label_set_version: Count = Field(alias="roster")
    exclusion_snapshot: ExclusionSnapshot | None = None
    finish_snapshot: FinishSnapshot | None = None
    erased_rater_number: Count = 0
    study: Study
    consent_texts: list[str]  # from version 1
    checkpoints: list[CheckpointRecord]
    videos: list[Count]  # ids of the clips that have a video
    metrics: list[dict[str, float]]
    log: list[tuple[Timestamp, Kind, str]] = []
    answers: LabelData
    checksums: dict[str, str] = {}  # SHA-256 of each clip, video and checkpoint; from format 2

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        for schedule in self.schedule, (self.finish_snapshot or self).schedule:
            if schedule.steps < 1 or not all(0 <= n < 2**53 for n in vars(schedule).values()):
                raise ValueError("the plan is out of range")
        if not all(0 <= row.get("step", -1) < 2**53 for row in self.metrics):
            raise ValueError("a row of metrics has no step")
        return self
