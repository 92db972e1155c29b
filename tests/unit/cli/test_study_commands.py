"""`rlhf raters`, `rlhf study` and the addresses of their links."""

from pathlib import Path

import pytest

from rlhf.core.address import Address, find_free_address
from rlhf.storage import schema


def test_raters_are_added_revoked_excluded_and_erased(stored, run_json, run_cli):
    invited = run_json("raters", "add", "run", "--count=2", "--name=Zoë [b]")
    assert [set(row) for row in invited] == [{"name", "link"}] * 3
    assert run_json("raters", "add", "run")[0]["name"] == "rater-3"
    run_json("raters", "revoke", "run", "rater-1")
    run_json("raters", "exclude", "run", "Rater-2")
    assert "backups and exports" in run_cli("raters", "forget", "run", "rater-3", "--yes")[1]
    assert {row["name"]: row["status"] for row in run_json("raters", "list", "run")} == {
        "local": "active",
        "Zoë [b]": "not started",
        "rater-1": "revoked",
        "rater-2": "excluded",
    }
    run_json("raters", "include", "run", "rater-2")
    assert run_json("raters", "relink", "run", "rater-1")["link"] != invited[1]["link"]
    table = run_cli("raters", "list", "run")[1]
    assert table.count("not started") == 3 and "Zoë [b]" in table


def test_study_terms_are_set_with_bom_and_crlf_normalized(stored, run_json):
    Path("consent.txt").write_bytes("\ufeffÉté\r\n\r\nYes\r\n".encode())
    run_json("study", "set", "run", "--consent=consent.txt", "--quota=40")
    run_json("study", "set", "run", "--overlap=0")
    query = run_json("study", "open", "run")["link"].partition("?")[2]
    assert query == "PROLIFIC_PID={{%PROLIFIC_PID%}}&SESSION_ID={{%SESSION_ID%}}"
    study = run_json("study", "show", "run")
    assert study["consent_texts"] == [{"version": 1, "text": "Été\n\nYes"}]
    assert (study["quota"], study["overlap"], study["link_open"]) == (40, 0, True)
    run_json("study", "close", "run")
    assert not run_json("study", "show", "run")["link_open"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("raters add run --name=local", "already has"),
        ("raters add run --count=99999999", "at most"),
        ("raters revoke run locl", "Did you mean 'local'"),
        ("study set run --overlap=20", "overlap cannot be"),
        ("study set run --consent=rlhf.db", "rlhf.db"),
        ("study set run --consent=missing.txt", "Cannot read"),
        ("compare run run", "not saved an agent"),
        ("serve --public-url=lab.example", "looks like"),
        ("serve --host=::1", "IPv4"),
    ],
)
def test_invalid_argument_is_rejected_with_cause(stored, run_cli, command, cause):
    code, _, errors = run_cli(*command.split())
    assert code == 1 and cause in errors and len(stored.list_rows(schema.raters)) == 1


def test_address_is_loopback_by_default():
    assert (
        find_free_address(None, 0, None).is_loopback
        and find_free_address(None, 0, None).host == "127.0.0.1"
    )
    proxied = find_free_address(None, 0, "HTTPS://Lab.Example/rlhf/")
    assert (
        proxied.make_entry_url("x") == "https://lab.example/rlhf/enter/x"
        and not proxied.is_loopback
    )
    assert "0.0.0.0" not in Address("0.0.0.0").make_entry_url("x")
