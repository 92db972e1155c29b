"""A report replaces only files that a report wrote."""

import os
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import rlhf
from rlhf.experiments import plots
from rlhf.storage import schema
from tests.support.reports import add_finished_run

FILE_NAMES = ["curves.png", "returns.png", "runs.csv", "summary.csv"]


@pytest.fixture(autouse=True)
def stub_plots(monkeypatch):
    """Empty figures, because rendering real ones takes most of a report's time."""
    for name in "plot_returns", "plot_learning_curves":
        monkeypatch.setattr(plots, name, lambda rows: Figure(figsize=(1, 1)))


@pytest.fixture
def output_directory(db):
    add_finished_run(db, "run", 1)
    Path("report").mkdir()
    return Path("report")


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("name", FILE_NAMES)
def test_unrelated_file_is_replaced_only_with_force(output_directory, run_cli, name):
    (output_directory / name).write_bytes(b"my results")
    code, _, errors = run_cli("report")
    assert code == 1 and f"report/{name}" in errors and "--force" in errors
    assert list_names(output_directory) == [name]
    assert (output_directory / name).read_bytes() == b"my results"
    assert run_cli("report", "--force")[0] == run_cli("report")[0] == 0
    assert list_names(output_directory) == FILE_NAMES


def test_output_directory_is_validated_before_scoring(output_directory, db, caplog):
    with db.write() as tx:  # scoring would now fail, as the weights cannot be loaded
        tx.execute(schema.checkpoints.update().values(true_return=None))
    (output_directory / "runs.csv").write_text("a,b\n")
    with pytest.raises(rlhf.UserError, match=r"runs\.csv"):
        rlhf.report(out=output_directory)
    assert caplog.text == ""


def test_untagged_plots_are_replaced_only_in_legacy_report(output_directory):
    Figure().savefig(output_directory / "curves.png")
    with pytest.raises(rlhf.UserError, match=r"curves\.png"):
        rlhf.report(out=output_directory)
    rlhf.report(out=output_directory, force=True)

    Figure().savefig(output_directory / "curves.png")
    with pytest.raises(rlhf.UserError, match=r"curves\.png"):
        rlhf.report(out=output_directory)
    Figure().savefig(output_directory / "returns.png")  # both untagged, as release 0.7.0 left them
    assert len(rlhf.report(out=output_directory)) == 1


@pytest.mark.parametrize("target", ["other/summary.csv", "missing.csv"])
def test_symlink_target_is_never_written(output_directory, db, target):
    rlhf.report(out="other")
    expected = Path("other/summary.csv").read_bytes()
    add_finished_run(db, "second", 2, seed=2)
    (link := output_directory / "summary.csv").symlink_to(Path(target).absolute())
    with pytest.raises(rlhf.UserError, match=r"summary\.csv"):
        rlhf.report(out=output_directory)
    rlhf.report(out=output_directory, force=True)
    assert not link.is_symlink() and not Path("missing.csv").exists()
    assert Path("other/summary.csv").read_bytes() == expected


@pytest.mark.parametrize(("create", "force"), [(os.mkdir, True), (os.mkfifo, False)])
def test_directory_or_fifo_is_rejected_before_any_write(output_directory, create, force):
    create(output_directory / "curves.png")
    with pytest.raises(rlhf.UserError, match=r"curves\.png"):
        rlhf.report(out=output_directory, force=force)
    assert list_names(output_directory) == ["curves.png"]


def test_replaced_file_keeps_permissions(output_directory):
    rlhf.report(out=output_directory)
    (output_directory / "runs.csv").chmod(0o600)
    rlhf.report(out=output_directory)
    assert (output_directory / "runs.csv").stat().st_mode & 0o777 == 0o600
