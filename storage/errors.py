"""The errors of the storage layer."""

from rlhf.core.errors import UserError


class CorruptDataError(UserError):
    """Stored data is missing or fails its checksum."""


class RunDeletedError(UserError):
    def __init__(self) -> None:
        super().__init__("This run has been deleted.")


class DatabaseNotFoundError(UserError):
    def __init__(self, path: str) -> None:
        super().__init__(f"There is no database at {path}. Name yours with --db.")
        self.path = path


class DatabaseUnavailableError(UserError):
    """A transient failure: the same call may succeed later."""


class DiskFullError(DatabaseUnavailableError):
    pass
