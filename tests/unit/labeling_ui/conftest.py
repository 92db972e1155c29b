from functools import cache

import pytest
from flask import Flask
from jinja2 import FileSystemBytecodeCache

from tests.support import flask_client


@pytest.fixture(autouse=True)
def use_each_database(each_database):
    pass


@pytest.fixture(scope="session")
def template_cache(tmp_path_factory):
    return FileSystemBytecodeCache(tmp_path_factory.mktemp("templates"))


@pytest.fixture(autouse=True)
def cache_app_compilation(template_cache, monkeypatch):
    """Share one app among a test's clients, and compiled templates among all apps."""
    monkeypatch.setattr(flask_client, "create_app", cache(flask_client.create_app))
    monkeypatch.setattr(Flask, "jinja_options", {"bytecode_cache": template_cache})
