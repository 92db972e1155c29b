"""Raw SQL on the default SQLite file, without upgrading it."""

import sqlite3
from contextlib import closing


def execute_sql(statement, *parameters):
    """Execute and commit `statement`, and return its rows."""
    with closing(sqlite3.connect("rlhf.db", isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()
