"""Command-line flags, made from the fields of `Settings` and `RuntimeOptions`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

Command = TypeVar("Command", bound=Callable[..., None])


def get_group(field: FieldInfo) -> str | None:
    """Return the title of the field's panel in --help, if it has one."""
    extra = field.json_schema_extra
    return str(extra["group"]) if isinstance(extra, dict) else None


def add_flags(model: type[BaseModel], *names: str) -> Callable[[Command], Command]:
    """Give a command's `**options` a flag for each named field, or each that has a description.

    An omitted flag is passed as None.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        for name in names or model.model_fields:
            if (field := model.model_fields[name]).description:
                option = typer.Option(
                    help=field.description,
                    rich_help_panel=get_group(field),
                    show_default=False,
                    **_get_bounds(field),
                )
                field_type: Any = field.annotation
                annotation = Annotated[field_type | None, option]
                parameters.append(
                    inspect.Parameter(
                        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
                    )
                )
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def drop_omitted(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options whose flags were given."""
    return {name: value for name, value in options.items() if value is not None}


def _get_bounds(field: FieldInfo) -> dict[str, Any]:
    """Return a runtime option's range. Settings are validated later, with those from files."""
    if get_group(field):
        return {}
    return {
        keyword: getattr(constraint, attribute)
        for keyword, attribute in (("min", "ge"), ("max", "le"))
        for constraint in field.metadata
        if hasattr(constraint, attribute)
    }
