"""Studies: roles, overlap, gold pairs, consent and blind comparisons."""

import secrets

import sqlalchemy as sa
from alembic import op

from rlhf.storage.migrations.ddl import create_table, make_foreign_key, make_required_column

revision = "0003"
down_revision = "0002"

_ACTIVE = """
    SELECT count(*) FROM judgments j WHERE j.rater_id = raters.id
    AND NOT EXISTS (SELECT 1 FROM retractions r WHERE r.judgment_id = j.id)
"""


def upgrade() -> None:
    create_table(
        "keys",
        make_required_column("name", sa.Text),
        make_required_column("value", sa.Text),
        unique=["name"],
    )
    version = "version", sa.Integer
    create_table(
        "consent_texts",
        *(
            make_foreign_key("run_id", "runs"),
            make_required_column(*version),
            make_required_column("text", sa.Text),
        ),
        unique=["run_id", "version"],
    )
    create_table(
        "consents",
        make_foreign_key("rater_id", "raters"),
        make_required_column(*version),
        unique=["rater_id", "version"],
    )
    create_table(
        "comparisons",
        make_foreign_key("run_id", "runs"),
        make_required_column("first", sa.Text),
        make_required_column("second", sa.Text),
    )

    counts = "worked", "checks", "answers", "labels", "ties"
    flags = "revoked", "excluded", "arrived", "briefed", "flagged"
    added = {
        "runs": [
            make_required_column("study", sa.JSON, "{}"),
            make_required_column("roster", sa.Integer, "0"),
            sa.Column("study_secret_hash", sa.Text),
            make_required_column("open_to_all", sa.Boolean, sa.false()),
            sa.Column("address", sa.JSON),
            sa.Column("released", sa.Integer),
        ],
        "raters": [
            make_required_column("uid", sa.Text, ""),
            make_required_column("role", sa.Text, "researcher"),
            make_required_column("seen_at", sa.Double, "0"),
            *(make_required_column(name, sa.Integer, "0") for name in counts),
            *(make_required_column(name, sa.Boolean, sa.false()) for name in flags),
            sa.Column("completion_code", sa.Text),
            sa.Column("error_rate", sa.Double),
        ],
        "pairs": [
            sa.Column("wanted", sa.Integer),
            sa.Column("expected", sa.Double),
            sa.Column("note", sa.Text),
            make_foreign_key("comparison_id", "comparisons", nullable=True),
        ],
        "leases": [make_required_column("place", sa.Double, "0")],
        "judgments": [sa.Column("report", sa.Text)],
        "checkpoints": [make_required_column("roster", sa.Integer, "0")],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column, inline_references=True)
    op.create_index("ix_leases_rater_id_expires_at", "leases", ["rater_id", "expires_at"])
    op.create_index("ix_pairs_run_id_state_purpose", "pairs", ["run_id", "state", "purpose"])
    op.drop_index("ix_pairs_run_id_state")

    op.execute("UPDATE pairs SET wanted = CASE WHEN state = 'answered' THEN 0 ELSE 1 END")
    op.execute("UPDATE leases SET expires_at = 0")
    op.execute("UPDATE raters SET role = 'synthetic' WHERE synthetic")
    op.execute(
        f"UPDATE raters SET worked = ({_ACTIVE}), answers = ({_ACTIVE}), "
        f"labels = ({_ACTIVE} AND answer != 'cant_tell'), ties = ({_ACTIVE} AND answer = 'tie')"
    )
    op.drop_column("raters", "synthetic")
    raters = sa.table("raters", sa.column("id"), sa.column("uid"))
    for id_ in op.get_bind().scalars(sa.select(raters.c.id)).all():
        op.execute(raters.update().where(raters.c.id == id_).values(uid=secrets.token_hex(8)))
