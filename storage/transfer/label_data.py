"""Reading and writing a run's raters, clips, pairs and judgments as `LabelData`."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from rlhf.storage import schema
from rlhf.storage.repositories import judgments, raters
from rlhf.storage.transfer.records import LabelData

ClipBlobIds = tuple[int, int | None]  # of a clip's arrays and video


def read_label_data(tx: sa.Connection, run_id: int) -> tuple[LabelData, dict[int, ClipBlobIds]]:
    """Return the run's label data, and each clip's blob ids by clip id."""

    def read_rows(table: sa.Table, *parents: sa.Table) -> list[dict[str, Any]]:
        joined: sa.FromClause = table
        for other in parents:
            joined = joined.join(other)
        query = table.select().select_from(joined)
        query = query.where([table, *parents][-1].c.run_id == run_id).order_by(table.c.id)
        return [row._asdict() for row in tx.execute(query)]

    rater_rows = read_rows(schema.raters)
    clips = read_rows(schema.clips)
    pairs = read_rows(schema.pairs)
    consents: dict[int, dict[int, float]] = defaultdict(dict)
    for row in read_rows(schema.consents, schema.raters):
        consents[row["rater_id"]][row["version"]] = row["created_at"]
    corrections = defaultdict(list)
    for row in read_rows(schema.corrections, schema.judgments, schema.pairs):
        corrections[row["judgment_id"]].append(row["answer"])
    retracted_ids = {
        r["judgment_id"] for r in read_rows(schema.retractions, schema.judgments, schema.pairs)
    }
    names, numbers = {r["id"]: r["name"] for r in rater_rows}, {p["id"]: p["number"] for p in pairs}
    judgment_rows = [
        row
        | {"pair": numbers[row["pair_id"]], "rater": names[row["rater_id"]]}
        | {"undone": row["id"] in retracted_ids, "corrections": corrections[row["id"]]}
        for row in read_rows(schema.judgments, schema.pairs)
    ]
    fields = {
        "raters": [row | {"consents": consents[row["id"]]} for row in rater_rows],
        "clips": clips,
        "comparisons": read_rows(schema.comparisons),
        "pairs": pairs,
        "judgments": judgment_rows,
    }
    blob_ids = {row["id"]: (row["arrays_id"], row["video_id"]) for row in clips}
    return LabelData.model_validate(fields), blob_ids


def write_label_data(
    tx: sa.Connection,
    run_id: int,
    label_data: LabelData,
    get_blob_ids: Callable[[int], ClipBlobIds],
) -> None:
    """Insert `label_data` into an empty run. Open training pairs become retired."""

    def insert_rows(table: sa.Table, rows: list[dict[str, Any]]) -> list[int]:
        statement = table.insert().returning(table.c.id, sort_by_parameter_order=True)
        run_key = {"run_id": run_id} if "run_id" in table.c else {}
        return list(tx.scalars(statement, [row | run_key for row in rows])) if rows else []

    raters_by_name = {}
    rows: list[dict[str, Any]]
    for record in label_data.raters:
        rater = raters.get_or_create_rater(tx, run_id, record.name, record.role)
        raters_by_name[record.name] = rater
        raters.update_rater(tx, rater, **record.model_dump(exclude={"consents"}))
        rows = [
            {"version": version, "created_at": time} for version, time in record.consents.items()
        ]
        insert_rows(schema.consents, [row | {"rater_id": rater.id} for row in rows])

    rows = [
        clip.model_dump(exclude={"id"})
        | dict(zip(("arrays_id", "video_id"), get_blob_ids(clip.id), strict=True))
        for clip in label_data.clips
    ]
    new_ids = insert_rows(schema.clips, rows)
    clip_ids = {clip.id: id_ for clip, id_ in zip(label_data.clips, new_ids, strict=True)}
    comparison_ids: dict[int | None, int | None] = {None: None}
    for comparison in label_data.comparisons:
        row = comparison.model_dump(exclude={"id"})
        [comparison_ids[comparison.id]] = insert_rows(schema.comparisons, [row])

    rows = [pair.model_dump() for pair in label_data.pairs]
    for row in rows:
        row |= {side: clip_ids[row[side]] for side in ("first_clip_id", "second_clip_id")}
        row["comparison_id"] = comparison_ids[row["comparison_id"]]
        if (row["purpose"], row["state"]) == ("training", "open"):
            row["state"] = "retired"
    new_ids = insert_rows(schema.pairs, rows)
    pair_ids = {pair.number: id_ for pair, id_ in zip(label_data.pairs, new_ids, strict=True)}

    rows = [
        j.model_dump(mode="json", exclude={"pair", "rater", "undone", "corrections"})
        | {"pair_id": pair_ids[j.pair], "rater_id": raters_by_name[j.rater].id}
        for j in label_data.judgments
    ]
    inserted = list(zip(insert_rows(schema.judgments, rows), label_data.judgments, strict=True))
    insert_rows(schema.retractions, [{"judgment_id": id_} for id_, j in inserted if j.undone])
    rows = [{"judgment_id": id_, "answer": a.value} for id_, j in inserted for a in j.corrections]
    insert_rows(schema.corrections, rows)
    purposes = {pair.number: pair.purpose for pair in label_data.pairs}
    active_counts = Counter(
        (j.rater, purposes[j.pair], j.effective_answer) for _, j in inserted if not j.undone
    )
    for (name, purpose, answer), count in active_counts.items():
        judgments.update_rater_counts(tx, raters_by_name[name].id, purpose, answer, count)
