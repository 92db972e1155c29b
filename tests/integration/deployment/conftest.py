"""Fixtures for services that share only a PostgreSQL database."""

import os

import pytest

from tests.support.services import Services


@pytest.fixture
def services(postgres_url, tmp_path):
    with Services(tmp_path, os.environ["RLHF_DB"]) as started:
        yield started
