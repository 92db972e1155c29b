"""The registry of replaceable components: rater, selector, reward network, loss and prior reward.

A setting holds a built-in's name, an import path `module:name`, or `function NAME` for an object
that only its Python caller can supply. Demonstrations are a path, which is as untrusted
as an import path.
"""

import pkgutil
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlhf.config.defaults import CONTINUOUS_SETTINGS
from rlhf.core.errors import UserError, format_suggestion
from rlhf.core.settings import UNIMPORTABLE_PREFIX, Settings, is_user_component, validate_settings
from rlhf.core.user_code import find_import_path, import_object
from rlhf.envs.dataset.episodes import locate_dataset

# Imported on demand, since some need torch.
_BUILT_INS = {
    "rater": "rlhf.feedback.raters:SYNTHETIC_RATERS",
    "select": "rlhf.feedback.selectors:SELECTORS",
    "reward_network": "rlhf.reward.networks.registry:REWARD_NETWORKS",
    "reward_loss": "rlhf.reward.losses:REWARD_LOSSES",
    "prior_reward": "",
}
_KEYWORDS = {  # values that name no code
    "rater": ["human", "none"],
    "reward_network": ["auto"],
    "prior_reward": ["none", "env"],
}

COMPONENT_KINDS = *_BUILT_INS, "demonstrations"


@dataclass(frozen=True)
class Components:
    """Loads a run's components. Unless the run is `trusted`, it imports only what was `given`."""

    given: Mapping[str, Any] = field(default_factory=dict)  # by kind: a name, or the object
    trusted: bool = True

    @classmethod
    def from_options(cls, options: Mapping[str, Any], trusted: bool = True) -> "Components":
        given = {kind: options[kind] for kind in COMPONENT_KINDS if options.get(kind) is not None}
        return cls(given, trusted)

    @property
    def names(self) -> dict[str, Any]:
        """The given components, as their settings store them."""
        return {kind: _name_component(kind, value) for kind, value in self.given.items()}

    def rename_settings(self, settings: Settings) -> Settings:
        """A user's component may be replaced, as when its module has moved. A built-in may not."""
        for kind, name in self.names.items():
            stored = getattr(settings, kind)
            if name != stored and not all(_is_users(kind, str(each)) for each in (stored, name)):
                raise UserError(
                    f"This run's {kind} is {stored}, not {name}. To change it, use --branch-from."
                )
        return validate_settings(settings.model_dump() | self.names) if self.given else settings

    def find_unnamed(self, names: Mapping[str, Any]) -> list[str]:
        """Return the kinds for which `names` holds an import or a path that was not given."""
        kinds = [kind for kind in _BUILT_INS if ":" in names.get(kind, "")]
        kinds += ["demonstrations"] * (names.get("demonstrations", "none") != "none")
        return [kind for kind in kinds if names[kind] != self.names.get(kind)]

    def require_named(self, names: Mapping[str, Any]) -> None:
        """Raise `UserError` if loading `names` would run code that only an import has named."""
        if kinds := [] if self.trusted else self.find_unnamed(names):
            flags = " ".join(f"--{kind.replace('_', '-')} {names[kind]}" for kind in kinds)
            raise UserError(
                f"This run was imported. Its components run only if you name them again: {flags}"
            )

    def load_component(self, kind: str, name: str) -> Any:
        """Return the object that the setting `kind` names, or None for a keyword like "human"."""
        if kind not in _BUILT_INS or name in _KEYWORDS.get(kind, []):
            return None
        if callable(self.given.get(kind)) and self.names[kind] == name:
            return self.given[kind]
        if not is_user_component(name):
            return _get_built_in(kind, name)
        if ":" not in name:
            raise UserError(
                f"This run's {kind} is a function that cannot be imported by name. Pass it again "
                f"from Python, as {kind}=."
            )
        self.require_named({kind: name})
        if not callable(component := import_object(name)):
            raise UserError(f"{kind} {name} is {reprlib.repr(component)}, not a function or class.")
        return component

    def validate(self, settings: Settings) -> None:
        """Load each component that is not a default, so that a wrong name is refused early."""
        self.require_named(dict(settings))
        for kind in _BUILT_INS:
            defaults = Settings.model_fields[kind].default, CONTINUOUS_SETTINGS.get(kind)
            if (name := getattr(settings, kind)) not in defaults:
                self.load_component(kind, name)


def _is_users(kind: str, name: str) -> bool:
    return is_user_component(name) if kind in _BUILT_INS else name != "none"


def _name_component(kind: str, value: Any) -> Any:
    if kind not in _BUILT_INS:
        return value if value == "none" else str(locate_dataset(value))
    if not callable(value):
        return value
    own_name = getattr(value, "__name__", type(value).__name__)
    return find_import_path(value) or f"{UNIMPORTABLE_PREFIX} {own_name}"


def _get_built_in(kind: str, name: str) -> Any:
    built_ins = pkgutil.resolve_name(_BUILT_INS[kind]) if _BUILT_INS[kind] else {}
    if name not in built_ins:
        known = [*_KEYWORDS.get(kind, []), *built_ins]
        raise UserError(
            f"{kind} cannot be {name!r}.{format_suggestion(name, known)} Use {', '.join(known)}, "
            "or your own as module:name."
        )
    return built_ins[name]
