"""The secrets in access links. Only their hashes are stored."""

import hashlib
import json
import secrets
import time
from dataclasses import asdict

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.process import HEARTBEAT_TIMEOUT_SECONDS, Process
from rlhf.storage import schema
from rlhf.storage.repositories import leases, raters, runs
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.schema import keys, links

NO_RUN_ID = -1  # a lock key for `Database.write` that blocks no run
SECRET_BYTES = 18
SESSION_SECONDS = 30 * 24 * 3600
_SESSION_PREFIX = "session"  # followed by the hash of its secret
_IS_SESSION = keys.c.name.startswith(_SESSION_PREFIX)
_MASTER_PREFIX = "master"  # followed by a run's uid, or a server's `Process` as JSON


def create_link(tx: sa.Connection, rater: Rater, secret: str | None = None) -> str:
    """Return a new secret. Earlier ones stay valid, so that an open page survives a resume."""
    secret = secret or _generate_secret()
    tx.execute(links.insert(), {"rater_id": rater.id, "secret_hash": _hash_secret(secret)})
    if rater.revoked:
        raters.update_rater(tx, rater, revoked=False)
    return secret


def revoke_links(tx: sa.Connection, rater: Rater) -> None:
    """Invalidate all of the rater's secrets. Their answers are kept."""
    if rater.role == "researcher":
        raise UserError("The researcher's own link cannot be revoked, but relink replaces it.")
    _delete_links(tx, rater)


def _delete_links(tx: sa.Connection, rater: Rater) -> None:
    tx.execute(links.delete().where(links.c.rater_id == rater.id))
    raters.update_rater(tx, rater, revoked=True, seen_at=0)
    leases.release_leases(tx, rater)


def replace_links(tx: sa.Connection, rater: Rater, secret: str | None = None) -> str:
    """Return a new secret in place of the rater's. For the researcher, end every session too."""
    if rater.role in ("synthetic", "earlier"):
        raise UserError(f"{rater.name} does not rate on the page, and takes no link.")
    if rater.role == "researcher":
        tx.execute(keys.delete().where(_IS_SESSION))
    _delete_links(tx, rater)
    return create_link(tx, raters.get_rater(tx, rater.id), secret)


def find_rater_by_secret(tx: sa.Connection, secret: str) -> Rater | None:
    row = tx.execute(
        raters.SELECT_RATERS.join(links).where(links.c.secret_hash == _hash_secret(secret))
    ).first()
    return Rater(*row) if row else None


def open_enrollment(tx: sa.Connection, run_id: int, secret: str | None = None) -> str:
    """Let participants join, and return the study link's secret."""
    if runs.get_run(tx, run_id).enrollment_open:
        raise UserError(
            "This run already has a study link, which cannot be shown again. Close it first to "
            "make another."
        )
    secret = secret or _generate_secret()
    runs.update_run(tx, run_id, study_secret_hash=_hash_secret(secret), enrollment_open=True)
    return secret


def close_enrollment(tx: sa.Connection, run_id: int) -> None:
    """Admit no new participants. The study link still admits existing ones."""
    runs.update_run(tx, run_id, enrollment_open=False)


def find_run_id_by_study_secret(tx: sa.Connection, secret: str) -> int | None:
    query = sa.select(schema.runs.c.id).where(
        schema.runs.c.study_secret_hash == _hash_secret(secret)
    )
    run_id: int | None = tx.scalar(query)
    return run_id


def create_master_secret(tx: sa.Connection, run_uid: str = "") -> str:
    """Return a researcher's secret for the run `run_uid`, or by default for `rlhf serve`.

    It invalidates that run's earlier secret, or those of servers that have exited.
    """
    new_scope = run_uid or json.dumps(asdict(Process.get_current()))
    delete_master_secret(tx, new_scope)
    for row in tx.execute(keys.select().where(keys.c.name.startswith(_MASTER_PREFIX))).all():
        scope = row.name.removeprefix(_MASTER_PREFIX)
        timed_out = time.time() - row.created_at > HEARTBEAT_TIMEOUT_SECONDS
        if not (
            run_uid
            or scope.isalnum()
            or (scope and Process(**json.loads(scope)).is_alive(timed_out))
        ):
            delete_master_secret(tx, scope)
    tx.execute(
        keys.insert(),
        {"name": _MASTER_PREFIX + new_scope, "value": _hash_secret(secret := _generate_secret())},
    )
    return secret


def refresh_master_secret(tx: sa.Connection, secret: str) -> None:
    """Record a heartbeat of the server that owns `secret`."""
    tx.execute(keys.update().filter_by(value=_hash_secret(secret)).values(created_at=time.time()))


def delete_master_secret(tx: sa.Connection, scope: str) -> None:
    tx.execute(keys.delete().where(keys.c.name == _MASTER_PREFIX + scope))


def find_master_scope(tx: sa.Connection, secret: str) -> str | None:
    """Return the `run_uid` that `secret` was created with, or None if it is no master secret."""
    query = sa.select(keys.c.name).where(keys.c.value == _hash_secret(secret))
    name: str | None = tx.scalar(query.where(keys.c.name.startswith(_MASTER_PREFIX)))
    return name and name.removeprefix(_MASTER_PREFIX).partition("{")[0]


def create_session(tx: sa.Connection) -> str:
    """Return a secret for one browser's cookie. It outlives the master secret that signed it in."""
    tx.execute(keys.delete().where(_IS_SESSION, keys.c.created_at < time.time() - SESSION_SECONDS))
    name = _SESSION_PREFIX + _hash_secret(secret := _generate_secret())
    tx.execute(keys.insert(), {"name": name, "value": ""})
    return secret


def is_session(tx: sa.Connection, secret: str) -> bool:
    query = sa.select(keys.c.created_at).filter_by(name=_SESSION_PREFIX + _hash_secret(secret))
    return (tx.scalar(query) or 0) > time.time() - SESSION_SECONDS


def get_server_port(tx: sa.Connection) -> int | None:
    """Return the port of the latest `rlhf serve`, which bookmarks name."""
    port = tx.scalar(sa.select(keys.c.value).filter_by(name="server_port"))
    return int(port) if port else None


def set_server_port(tx: sa.Connection, port: int) -> None:
    tx.execute(keys.delete().filter_by(name="server_port"))
    tx.execute(keys.insert(), {"name": "server_port", "value": str(port)})


def get_or_create_signing_key(tx: sa.Connection) -> str:
    """Return the key for CSRF tokens, which must outlive the server. It grants no access."""
    key: str | None = tx.scalar(sa.select(keys.c.value).where(keys.c.name == "signing"))
    if not key:
        tx.execute(keys.insert(), {"name": "signing", "value": (key := secrets.token_hex(32))})
    return key


def _generate_secret() -> str:
    return secrets.token_urlsafe(SECRET_BYTES)


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
