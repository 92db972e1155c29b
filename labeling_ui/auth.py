"""Authorization of each route. A route with no `@allow` rule is forbidden to everyone."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Literal, NoReturn, TypeVar, cast

import sqlalchemy as sa
from flask import abort, current_app, g, request

from rlhf.core.address import Address
from rlhf.storage.database import Database
from rlhf.storage.repositories import links, raters, runs

View = TypeVar("View", bound=Callable[..., object])

RATER_COOKIE = "rlhf_rater"
COOKIE_MAX_AGE_SECONDS = links.SESSION_SECONDS


class Access(Enum):
    PUBLIC = auto()  # static files, the health check and redirects
    ENTRY_LINK = auto()  # the URL contains a rater's secret or a master secret
    STUDY_LINK = auto()
    RATER = auto()  # the rater whose uid is in the URL
    RESEARCHER_AS_RATER = auto()
    RESEARCHER = auto()  # by a link that `rlhf train` or `rlhf serve` printed, for any run


def allow(access: Access) -> Callable[[View], View]:
    """Return a decorator that sets a view's access rule."""

    def set_rule(view: View) -> View:
        vars(view)["access"] = access
        return view

    return set_rule


def get_database() -> Database:
    return cast(Database, current_app.config["DATABASE"])


def get_address() -> Address:
    return cast(Address, current_app.config["ADDRESS"])


def get_researcher_cookie_name(kind: Literal["own", "master"]) -> str:
    """Return a name that is unique to the database, because cookies ignore ports."""
    return f"{current_app.config['SESSION_COOKIE_NAME']}_{kind}"


def deny_access() -> NoReturn:
    abort(403, "Open the whole link that you were given. If you did, it has been withdrawn.")


def authorize_request() -> None:
    """Abort with 403, or set `g.identity` (the rate limit's key) and `g.rater` or `g.run`."""
    if request.routing_exception:
        raise request.routing_exception
    access = vars(current_app.view_functions[str(request.endpoint)]).get("access")
    g.identity = "anonymous"
    if access is not Access.PUBLIC:
        with get_database().read() as tx:
            g.identity = (access and _authenticate(tx, access)) or deny_access()


def _authenticate(tx: sa.Connection, access: Access) -> str | None:
    secret = (request.view_args or {}).get("secret", "")
    if access is Access.ENTRY_LINK:
        g.rater = links.find_rater_by_secret(tx, secret)
        return g.rater.uid if g.rater else _authenticate_master(tx, secret)
    if access is Access.STUDY_LINK:
        g.run_id = links.find_run_id_by_study_secret(tx, secret)
        return f"study {g.run_id}" if g.run_id else None
    if access is Access.RESEARCHER:
        return _authenticate_researcher(tx)

    secret = request.cookies.get(RATER_COOKIE, "")
    g.rater = links.find_rater_by_secret(tx, secret) if access is Access.RATER else None
    if not (g.rater and g.rater.is_guest) and _authenticate_researcher(tx):
        g.rater = raters.find_rater(tx, g.run.id, raters.RESEARCHER_NAME)
    return str(g.rater_uid) if g.rater and g.rater.uid == g.rater_uid else None


def _authenticate_researcher(tx: sa.Connection) -> str | None:
    g.run = g.run_uid and runs.find_run_by_uid(tx, g.run_uid)
    if g.run_uid and not g.run:
        return None
    secret = request.cookies.get(get_researcher_cookie_name("own"), "")
    if (rater := links.find_rater_by_secret(tx, secret)) and rater.role == "researcher":
        return f"researcher {rater.uid}"
    secret = request.cookies.get(get_researcher_cookie_name("master"), "")
    return "master" if links.is_session(tx, secret) else _authenticate_master(tx, secret)


def _authenticate_master(tx: sa.Connection, secret: str) -> str | None:
    g.master_scope = links.find_master_scope(tx, secret)
    return None if g.master_scope is None else "master"
