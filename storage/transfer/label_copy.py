"""Copying a run's labels to a new run. The two share the clips' blobs."""

import sqlalchemy as sa

from rlhf.core.answer import Answer
from rlhf.storage.repositories.runs import Run
from rlhf.storage.transfer import label_data
from rlhf.storage.transfer.records import LabelData


def copy_labels(tx: sa.Connection, source: Run, run_id: int) -> None:
    """Copy the training labels of `source`, with each rater renamed to "NAME in RUN"."""
    data, blob_ids = label_data.read_label_data(tx, source.id)
    included_raters = {rater.name: rater for rater in data.raters if not rater.excluded}
    training_numbers = {pair.number for pair in data.pairs if pair.purpose == "training"}
    labels = [
        j
        for j in data.judgments
        if j.pair in training_numbers
        and j.rater in included_raters
        and not j.undone
        and j.effective_answer != Answer.CANT_TELL
    ]
    for label in labels:
        rater = included_raters[label.rater]
        if rater.role != "earlier":
            name = f"{rater.name} in {source.name}"
            name += f" ({rater.person_id[:6]})" * (name in included_raters)  # run names can recur
            rater.name, rater.role = name, "earlier"
            rater.consents, rater.completion_code, rater.rejoin_hash = {}, None, None
            rater.revoked = rater.arrived = rater.declined = False
        label.rater = rater.name
    numbers = {label.pair for label in labels}
    # The steps and predictions belong to the source run's agent and ensemble.
    reset_values = {"agent_step": 0, "predicted": None, "state": "answered", "remaining_answers": 0}
    pairs = [pair.model_copy(update=reset_values) for pair in data.pairs if pair.number in numbers]
    clip_ids = {id_ for pair in pairs for id_ in (pair.first_clip_id, pair.second_clip_id)}
    copied = LabelData(
        raters=[rater for rater in included_raters.values() if rater.role == "earlier"],
        clips=[clip for clip in data.clips if clip.id in clip_ids],
        comparisons=[],
        pairs=pairs,
        judgments=labels,
    )
    label_data.write_label_data(tx, run_id, copied, blob_ids.__getitem__)
