"""Rules of docs/architecture.md that import-linter cannot express."""

import ast
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[2]
ENTRY_POINTS = [
    "rlhf/experiments/scores.py",  # of a report, which needs torch only to score a run
    "rlhf/__init__.py",
    "rlhf/api.py",
    "rlhf/cli/*",
    "storage/migrations/__init__.py",
]


def parse_modules(*directories):
    for directory in directories:
        for path in (ROOT / directory).rglob("*.py"):
            yield str(path.relative_to(ROOT)), ast.parse(path.read_text())


def parse_source():
    return parse_modules("rlhf", "envs", "storage", "labeling_ui")


def test_only_entry_points_defer_imports():
    deferring = {
        path
        for path, tree in parse_source()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        and any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(function))
    }
    assert "rlhf/api.py" in deferring
    assert {path for path in deferring if not any(fnmatch(path, p) for p in ENTRY_POINTS)} == set()


def test_nothing_dispatches_on_the_kind_of_task():
    calls = [
        (path, node.func.id, [ast.unparse(argument) for argument in node.args])
        for path, tree in parse_source()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if node.func.id in ("isinstance", "hasattr", "getattr")
    ]
    kinds = "MujocoTask", "AtariTask", "CustomTask"
    classes = {
        node.name for _, tree in parse_source() for node in tree.body if type(node) is ast.ClassDef
    }
    assert classes >= set(kinds)
    assert [
        (path, arguments)
        for path, function, arguments in calls
        if any(kind in arguments[1] for kind in kinds)
        or (function != "isinstance" and arguments[0].endswith("task"))
    ] == []


def test_tests_do_not_import_benchmarks():
    imports = {
        ast.unparse(node).split()[1]
        for _, tree in parse_modules("tests")
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert "pytest" in imports and not any(name.startswith("benchmarks") for name in imports)
