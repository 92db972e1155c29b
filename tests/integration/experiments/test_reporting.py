"""Reports with rendered plots."""

import subprocess
import sys

import rlhf
from tests.support.reports import add_finished_run


def test_goal_is_not_parsed_as_mathtext(db):
    add_finished_run(db, "default", 1)
    add_finished_run(db, "dollars", 2, goal="Earn $1^^ or $2")
    assert len(rlhf.report(out="report")) == 2


def test_report_on_cached_returns_does_not_import_torch(db):
    add_finished_run(db, "run", 1)
    script = "import sys, rlhf; assert rlhf.report(out='report') and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
