"""Per-rater quality statistics, and inter-rater agreement."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import fmean, median

import sqlalchemy as sa

from rlhf.core.agreement import compute_krippendorff_alpha
from rlhf.core.answer import Answer
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import judgments, raters, runs
from rlhf.storage.repositories.judgments import Judgment
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.schema import consents
from rlhf.storage.services import participation, studies

_MAX_RESPONSE_SECONDS = 60  # a longer response time counts as a break


@dataclass(frozen=True)
class RaterQuality:
    """One rater's statistics. The field names are the keys of `rlhf raters list --json`."""

    name: str
    role: str
    status: str
    answers: int
    labels: int
    minutes: float
    median_seconds: float | None
    left_share: float | None
    cant_tell_share: float | None
    agreement: float | None
    checks: int
    check_accuracy: float | None
    error_rate: float | None
    flagged: bool
    completion_code: str | None
    consents: list[dict[str, str | int]]

    def format_row(self) -> dict[str, str]:
        """Return the formatted table cells, by column heading."""

        def format_value(value: float | None, format_spec: str = ".0%") -> str:
            return "-" if value is None else format(value, format_spec)

        return {
            "name": self.name,
            "status": self.status,
            "consent": next((f"v{each['version']}" for each in reversed(self.consents)), "-"),
            "answers": f"{self.answers:,}",
            "minutes": format_value(self.minutes, ".1f"),
            "median s": format_value(self.median_seconds, ".1f"),
            "left": format_value(self.left_share),
            "can't tell": format_value(self.cant_tell_share),
            "agrees": format_value(self.agreement),
            "checks": format_value(self.check_accuracy) + f" of {self.checks}" * bool(self.checks),
            "error rate": format_value(self.error_rate) + " flagged" * self.flagged,
            "code": self.completion_code or "-",
        }


@dataclass(frozen=True)
class QualityReport:
    records: list[RaterQuality]
    alpha: float | None
    alpha_pairs: int
    reports: list[tuple[str, Judgment]]  # (rater name, judgment) for reports of broken clips

    @property
    def agreement_summary(self) -> str:
        if self.alpha is None:
            return "Krippendorff's alpha needs pairs that several raters have answered."
        return f"Krippendorff's alpha is {self.alpha:.2f}, over {self.alpha_pairs:,} random pairs."


def assess_quality(db: Database, run_id: int) -> QualityReport:
    """Return each rater's statistics, and Krippendorff's alpha over the random pairs."""
    query = consents.select().join(schema.raters).where(schema.raters.c.run_id == run_id)
    with db.read() as tx:
        raters_by_id = {rater.id: rater for rater in raters.list_raters(tx, run_id)}
        active_judgments = judgments.list_judgments(tx, run_id)
        consent_rows = tx.execute(query).all()
        run = runs.get_run(tx, run_id)
        work_finished = not studies.has_work(tx, run, judgments.count_labels(tx, run_id).labels)
        statuses = {id_: _get_status(tx, run, r, work_finished) for id_, r in raters_by_id.items()}
    by_rater, rater_consents = defaultdict(list), defaultdict(list)
    votes: dict[int, Counter[float]] = defaultdict(Counter)  # by pair; included raters only
    for each in active_judgments:
        by_rater[each.rater_id].append(each)
        if each.purpose == "training" and not each.excluded and each.preference is not None:
            votes[each.pair_id][each.preference] += 1
    for row in sorted(consent_rows):
        timestamp = datetime.fromtimestamp(row.created_at, UTC).isoformat(timespec="seconds")
        rater_consents[row.rater_id].append({"version": row.version, "at": timestamp})

    # Actively selected pairs are the hard ones, and would understate agreement.
    random_pair_ids = {each.pair_id for each in active_judgments if each.selection == "random"}
    units = [list(votes[id_].elements()) for id_ in random_pair_ids if votes[id_].total() > 1]
    records = [
        _assess_rater(rater, statuses[id_], by_rater[id_], votes, rater_consents[id_])
        for id_, rater in raters_by_id.items()
    ]
    reports = [(raters_by_id[j.rater_id].name, j) for j in active_judgments if j.report is not None]
    return QualityReport(records, compute_krippendorff_alpha(units), len(units), reports)


def _assess_rater(
    rater: Rater,
    status: str,
    active_judgments: list[Judgment],
    votes: dict[int, Counter[float]],
    rater_consents: list[dict[str, str | int]],
) -> RaterQuality:
    seconds = [each.seconds for each in active_judgments if each.seconds is not None]
    answers = [each.answer for each in active_judgments if each.purpose != "practice"]
    chose_left = [each == Answer.LEFT for each in answers if each in (Answer.LEFT, Answer.RIGHT)]
    checks = [each for each in active_judgments if each.is_scored]
    own_count = int(not rater.excluded)
    agreements = [
        (votes[each.pair_id][each.preference] - own_count) / peer_count
        for each in active_judgments
        if each.preference is not None
        and (peer_count := votes[each.pair_id].total() - own_count) > 0
    ]
    return RaterQuality(
        name=rater.name,
        role=rater.role,
        status=status,
        answers=rater.completed_count,
        labels=rater.label_count,
        minutes=sum(min(s, _MAX_RESPONSE_SECONDS) for s in seconds) / 60,
        median_seconds=median(seconds) if seconds else None,
        left_share=_compute_mean(chose_left),
        cant_tell_share=_compute_mean([answer == Answer.CANT_TELL for answer in answers]),
        agreement=_compute_mean(agreements),
        checks=len(checks),
        check_accuracy=_compute_mean([each.preference == each.expected for each in checks]),
        error_rate=rater.error_rate,
        flagged=rater.flagged,
        completion_code=rater.completion_code,
        consents=rater_consents,
    )


def _get_status(tx: sa.Connection, run: runs.Run, rater: Rater, work_finished: bool) -> str:
    has_begun = rater.completed_count or rater.completion_code or not rater.is_guest
    states = {
        "excluded": rater.excluded,
        "revoked": rater.revoked,
        "declined": rater.declined,
        "failed checks": participation.has_failed_checks(tx, run.study, rater),
        "not started": not has_begun and (work_finished or not rater.arrived),
        "done": work_finished or (rater.is_guest and rater.is_exhausted(run.study.quota)),
    }
    return next((name for name, applies in states.items() if applies), "active")


def _compute_mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
