"""Constants of a user's modules that their script has changed, as in `my_env.GRAVITY = 3`.

A worker imports those modules anew, and would silently train on the original values. A variable
that its module's own code assigns is not a constant: it may describe this process's simulator.
"""

import ast
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

Key = tuple[str, ...]  # a module's name, any class's, and the constant's

_MUTATING_METHODS = {"add", "append", "extend", "insert", "pop", "remove", "setdefault", "update"}


def find_changed_constants() -> dict[Key, Any]:
    changed = {}
    for module_name, module in [*sys.modules.items()]:
        path = str(getattr(module, "__dict__", {}).get("__file__"))
        is_library = "-packages" in path or path.startswith(sys.base_prefix + "/lib")
        if (
            is_library
            or not path.endswith(".py")
            or module_name.split(".")[0] in ("rlhf", "__main__")
        ):
            continue
        with suppress(OSError, SyntaxError):
            for names, original in _read_constants(path).items():
                with suppress(AttributeError):
                    if repr(value := reduce(getattr, names, module)) != original:
                        changed[module_name, *names] = value
    return changed


def set_constant(key: Key, value: Any) -> None:
    module_name, *owners, name = key
    owner = reduce(getattr, owners, import_module(module_name))
    if type(current := getattr(owner, name)) is type(value) is dict:
        current.clear()  # in place, since other modules may have imported it
        current.update(value)
    else:
        setattr(owner, name, value)


@cache
def _read_constants(path: str) -> dict[tuple[str, ...], str]:
    """Return the `repr` of each literal that a module or one of its classes assigns only once."""
    tree = ast.parse(Path(path).read_bytes())
    used_names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    # A function that its module never calls is a setter for scripts.
    statements = [x for x in tree.body if type(x) is not ast.FunctionDef or x.name in used_names]
    variables = {name for statement in statements for name in _list_assigned_names(statement)}
    scopes: dict[tuple[str, ...], list[ast.stmt]] = {(): tree.body}
    scopes |= {(x.name,): x.body for x in tree.body if isinstance(x, ast.ClassDef)}
    constants = {}
    for owners, body in scopes.items():
        counts = Counter(name for statement in body for name in _list_bound_names(statement))
        for statement in body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if value and counts[name] == 1 and name not in variables:
                        with suppress(ValueError, TypeError):  # not a literal
                            constants[*owners, name] = repr(ast.literal_eval(value))
    return constants


def _list_bound_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return []
    return [x.id for x in ast.walk(statement) if type(x) is ast.Name and type(x.ctx) is ast.Store]


def _list_assigned_names(statement: ast.stmt) -> Iterator[str]:
    """Yield the shared variables that it changes, other than by a plain definition."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Global):
            yield from node.names
        elif isinstance(node, ast.Attribute | ast.Subscript) and type(node.ctx) is not ast.Load:
            target = ast.unparse(node).partition("[")[0].split(".")
            if target[0] != "self" or isinstance(node, ast.Subscript):
                yield from target
        elif isinstance(node, ast.Attribute) and node.attr in _MUTATING_METHODS:
            yield from ast.unparse(node.value).partition("[")[0].split(".")
