"""Every kind of fault, injected into a deployment in use."""

import pytest

from tests.support import fault_injection


@pytest.mark.parametrize(("database", "fault_count"), [("sqlite", 9), ("postgresql", 10)])
def test_no_fault_loses_or_duplicates_answer(database, fault_count, tmp_path):
    outcome = fault_injection.run_fault_scenario(
        database, 0, faults=fault_count, labels=60, logs=tmp_path
    )
    assert outcome.pop("faults").total() == fault_count
    no_violations = dict.fromkeys(
        ["lost", "doubled", "misattributed", "left_behind", "passwords_logged"], 0
    )
    assert outcome == no_violations | {"acknowledged": 60, "runs": 3, "finished_on_budget": 3}
