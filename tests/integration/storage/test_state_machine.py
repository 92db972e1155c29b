"""Random sequences of operations on a database, compared with an in-memory model."""

import copy
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from rlhf.core.answer import Answer
from rlhf.core.settings import Settings
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import judgments, leases, pairs, raters, runs
from rlhf.storage.services import deletion, erasure, exclusion
from rlhf.storage.transfer.label_copy import copy_labels
from rlhf.storage.transfer.run_export import export_run
from rlhf.storage.transfer.run_import import import_run
from tests.support.clips import encode_random_pair

PARTICIPANT_IDS = "p01", "p02"  # every new run has different people under these ids

LEFT_WINS = {Answer.LEFT: 1, Answer.RIGHT: 0, Answer.TIE: 0.5}

ID_TABLES = schema.runs, schema.raters, schema.pairs, schema.clips, schema.judgments, schema.blobs

INDICES = st.integers(0, 11)


@dataclass
class ModelRater:
    person_id: int
    excluded: bool = False
    inherited: bool = False
    answers: list = field(default_factory=list)  # (pair number, target); None for "can't tell"


def choose_item(options, index):
    options = list(options)
    return options[index % len(options)]


class StorageMachine(RuleBasedStateMachine):
    """The model maps each run's name to its raters, by name."""

    def __init__(self, location, directory, operation_counts):
        super().__init__()
        self.db, self.directory = Database(location, create=True), directory
        self.model, self.exports, self.counter = {}, [], count(1)
        self.seen_rows, self.operation_counts = {}, operation_counts

    def teardown(self):
        self.db.__exit__()

    def list_raters(self, condition=lambda rater: True):
        return [
            (run_name, name, rater)
            for run_name, members in self.model.items()
            for name, rater in members.items()
            if condition(rater)
        ]

    def create_stored_run(self, tx):
        return runs.create_run(tx, f"run{next(self.counter)}", "hopper", "Goal.", Settings(), {})

    @initialize()
    def create_first_run(self):
        self.create_run()

    @precondition(lambda self: len(self.model) < 4)
    @rule()
    def create_run(self):
        with self.db.write() as tx:
            run = self.create_stored_run(tx)
            for name in PARTICIPANT_IDS:
                raters.get_or_create_rater(tx, run.id, name, "participant")
        self.model[run.name] = {name: ModelRater(next(self.counter)) for name in PARTICIPANT_IDS}
        for name in PARTICIPANT_IDS:
            self.record_answer(run.name, name, Answer.LEFT, swapped=False)
        self.operation_counts["create"] += 1

    def record_answer(self, run_name, name, answer, swapped):
        with self.db.write() as tx:
            run_id = runs.get_run_by_name(tx, run_name).id
            rater = raters.get_rater_by_name(tx, run_id, name)
            number = pairs.count_training_pairs(tx, run_id) + 1
            pairs.retire_open_pairs(tx, run_id)
            query = pairs.Query(number, encode_random_pair(2), "random", None)
            pairs.add_training_pair(tx, run_id, query, 0, with_videos=False)
            [lease] = leases.lease_training_pairs(
                tx, rater._replace(role="synthetic"), 1, lambda: swapped
            )
            judgments.record_judgment(tx, rater, lease.pair_id, lease.attempt, answer, 1)
        target = None if answer == Answer.CANT_TELL else abs(swapped - LEFT_WINS[answer])
        self.model[run_name][name].answers.append((number, target))

    @precondition(lambda self: self.list_raters(lambda rater: not rater.inherited))
    @rule(index=INDICES, answer=st.sampled_from(Answer), swapped=st.booleans())
    def label_pair(self, index, answer, swapped):
        run_name, name, _ = choose_item(self.list_raters(lambda rater: not rater.inherited), index)
        self.record_answer(run_name, name, answer, swapped)
        self.operation_counts["label"] += 1

    @precondition(lambda self: self.list_raters(lambda r: r.answers and not r.inherited))
    @rule(index=INDICES)
    def undo_answer(self, index):
        candidates = self.list_raters(lambda rater: rater.answers and not rater.inherited)
        run_name, name, expected = choose_item(candidates, index)
        with self.db.write() as tx:
            rater = raters.get_rater_by_name(tx, runs.get_run_by_name(tx, run_name).id, name)
            judgments.retract_judgment(tx, rater, judgments.find_undoable_judgment_id(tx, rater))
        expected.answers.pop()
        self.operation_counts["undo"] += 1

    @precondition(lambda self: self.list_raters())
    @rule(index=INDICES)
    def toggle_exclusion(self, index):
        run_name, name, expected = choose_item(self.list_raters(), index)
        expected.excluded = not expected.excluded
        with self.db.write() as tx:
            rater = raters.get_rater_by_name(tx, runs.get_run_by_name(tx, run_name).id, name)
            exclusion.set_excluded(tx, rater, expected.excluded)
        self.operation_counts["exclude"] += 1

    @precondition(lambda self: self.list_raters())
    @rule(index=INDICES, shared_id=st.sampled_from([False, False, True]))
    def forget_person(self, index, shared_id):
        run_name, name, target = choose_item(self.list_raters(), index)
        erased = [
            (each_run, each_name, rater)
            for each_run, each_name, rater in self.list_raters()
            if rater.person_id == target.person_id or (shared_id and each_name[:3] == name[:3])
        ]
        plan = erasure.plan_erasure(self.db, run_name, name, shared_id)
        announced = {(entry.run, entry.name, entry.answer_count) for entry in plan.entries}
        assert announced == {(run, name, len(rater.answers)) for run, name, rater in erased}
        erasure.execute_erasure(self.db, plan)
        for each_run, each_name, _ in erased:
            del self.model[each_run][each_name]
        self.operation_counts["forget"] += 1

    @precondition(lambda self: self.model)
    @rule(index=INDICES)
    def delete_run(self, index):
        name = choose_item(reversed(self.model), index)
        with self.db.read() as tx:
            run_id = runs.get_run_by_name(tx, name).id
        deletion.delete_run(self.db, run_id)
        del self.model[name]
        self.operation_counts["delete"] += 1

    @precondition(lambda self: self.model)
    @rule(index=INDICES)
    def branch_run(self, index):
        source_name = choose_item(self.model, index)
        with self.db.write() as tx:
            run = self.create_stored_run(tx)
            copy_labels(tx, runs.get_run_by_name(tx, source_name), run.id)
        self.model[run.name] = {}
        for name, rater in self.model[source_name].items():
            labels = [answer for answer in rater.answers if answer[1] is not None]
            if not rater.excluded and (labels or rater.inherited):
                new_name = name if rater.inherited else f"{name} in {source_name}"
                self.model[run.name][new_name] = ModelRater(rater.person_id, False, True, labels)
        self.operation_counts["branch"] += 1

    @precondition(lambda self: self.model)
    @rule(index=INDICES)
    def export_run(self, index):
        name, path = choose_item(self.model, index), self.directory / str(next(self.counter))
        export_run(self.db, name, path)
        self.exports.append((path, copy.deepcopy(self.model[name])))
        self.operation_counts["export"] += 1

    @precondition(lambda self: self.exports)
    @rule(index=INDICES)
    def import_run_twice(self, index):
        (path, members), name = choose_item(self.exports, index), f"run{next(self.counter)}"
        assert [import_run(path, self.db.location, name).new for _ in range(2)] == [True, False]
        self.model[name] = copy.deepcopy(members)
        self.operation_counts["import"] += 1

    @invariant()
    def check_labels_match_model(self):
        with self.db.read() as tx:
            stored_runs = runs.list_runs(tx)
            assert [run.name for run in stored_runs] == list(self.model)
            for run in stored_runs:
                names = {rater.id: rater.name for rater in raters.list_raters(tx, run.id)}
                assert set(names.values()) == set(self.model[run.name])
                counted = [
                    (name, *answer)
                    for name, rater in self.model[run.name].items()
                    for answer in rater.answers
                    if not rater.excluded
                ]
                expected = [answer for answer in counted if answer[2] is not None]
                labels = judgments.list_labels(tx, run.id)
                actual = [(names[x.rater_id], x.pair_number, x.preference) for x in labels]
                assert sorted(actual) == sorted(expected)
                tie_count = sum(target == 0.5 for *_, target in expected)
                assert judgments.count_labels(tx, run.id) == (
                    len(counted),
                    len(expected),
                    tie_count,
                )

    @invariant()
    def check_ids_are_not_reused_and_no_blob_is_orphaned(self):
        with self.db.read() as tx:
            rows = {table: tx.execute(table.select()).all() for table in ID_TABLES}
        for table in ID_TABLES:
            for row in rows[table]:
                key = table.name, row.id
                assert self.seen_rows.setdefault(key, row.created_at) == row.created_at, key
        assert {row.id for row in rows[schema.blobs]} == {c.arrays_id for c in rows[schema.clips]}


@pytest.mark.parametrize(
    ("backend", "example_count"), [("sqlite", 12), ("postgresql", 6)], ids=["sqlite", "postgresql"]
)
def test_storage_matches_model(backend, example_count, request, tmp_path):
    operation_counts = Counter()

    def create_machine():
        directory = Path(tempfile.mkdtemp(dir=tmp_path))
        if backend == "sqlite":
            return StorageMachine(directory / "rlhf.db", directory, operation_counts)
        url = request.getfixturevalue("postgres").create_database()
        return StorageMachine(url, directory, operation_counts)

    quick_settings = settings(
        max_examples=example_count, stateful_step_count=20, phases=[Phase.generate]
    )
    run_state_machine_as_test(create_machine, settings=quick_settings)
    assert len(operation_counts) == 9, operation_counts
