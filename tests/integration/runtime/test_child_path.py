from pathlib import Path

from rlhf.runtime.process import ManagedProcess


def test_child_imports_from_the_parents_path(monkeypatch):
    Path("library").mkdir()
    Path("library/user_target.py").write_text("def run(db, ready):\n    open(db, 'x')\n    ready()")
    monkeypatch.syspath_prepend("library")

    with ManagedProcess("child", "user_target:run", "marker") as process:
        process.wait_until_ready()

    assert Path("marker").exists()
