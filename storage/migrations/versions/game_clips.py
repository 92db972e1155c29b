"""Clips of games, and the settings that go with them.

No table changes. The new revision makes older releases refuse what they could not read.
"""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
