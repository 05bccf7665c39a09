"""Typed settings. pydantic checks them, and a bad one becomes one message that names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError, validate_call

from lightning_ctx.core.bounds import Count, NonNegative, Positive, Share  # noqa: F401
from lightning_ctx.core.errors import InputError

Config = dict[str, Any]  # plain values only, so that checkpoints load with `weights_only`

_UNKNOWN_KEY = ("unexpected_keyword_argument", "extra_forbidden")


class Settings:
    """The base of a dataclass of settings, which admits no keys but its fields."""

    __pydantic_config__ = ConfigDict(extra="forbid")


def validated[Kind](kind: type[Kind], value: Any, name: str = "") -> Kind:
    """The setting with this dotted name, as `kind`."""
    with naming_bad_settings(name):
        return TypeAdapter(kind).validate_python(value)


def validated_arguments(kind: type, arguments: Config, name: str) -> Config:
    """Keyword arguments, held to the signature and type hints of `kind`'s constructor."""

    @wraps(kind.__init__)  # type: ignore[misc]
    def constructor(self: None, **checked: Any) -> Config:
        return {key: checked[key] for key in arguments}

    with naming_bad_settings(name):
        return validate_call(constructor)(None, **arguments)


@contextmanager
def naming_bad_settings(section: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(str(part) for part in (section, *fault["loc"]) if part != "")
        if fault["type"] in _UNKNOWN_KEY:
            raise InputError(f"unknown setting {name}") from None
        if fault["type"].startswith("missing"):
            raise InputError(f"missing setting {name}") from None
        shown = name if isinstance(fault["input"], dict) else f"{name}={fault['input']}"
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"bad setting {shown}: {cause}") from None
