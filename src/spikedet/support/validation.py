"""The one wording of pydantic's errors."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from spikedet.support.errors import SpikedetError

MAX_COMPLAINTS = 3
MAX_VALUE_CHARACTERS = 60

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], keys: Mapping[str, Any], subject: object, remedy: str = "") -> Model:
    """Build `model` from a user's keys, or refuse with a message that starts with `subject`."""
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        raise SpikedetError(f"{subject}: {describe(error, model.model_fields)}. {remedy}".rstrip()) from error


def describe(error: ValidationError, known_keys: Iterable[str] = ()) -> str:
    """Give the first few complaints on one line. An unknown key is answered with the closest of `known_keys`."""
    # A default that follows from a bad key fails too, which tells the user nothing more.
    complaints = [each for each in error.errors() if each["type"] != "default_factory_not_called"]
    return "; ".join(_complaint(each, list(known_keys)) for each in complaints[:MAX_COMPLAINTS])


def _complaint(error: Mapping[str, Any], known_keys: list[str]) -> str:
    key, rule = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
    if not key:
        return rule
    if error["type"] == "missing":
        return f"{key} is missing"
    if error["type"] == "extra_forbidden":
        choices = (difflib.get_close_matches(key, known_keys) or known_keys) if len(error["loc"]) == 1 else []
        return f"unknown key {key!r}" + (f". Use one of: {', '.join(choices)}" if choices else "")
    rule, value = rule.replace("Input should", "must"), repr(error["input"])
    if rule.startswith("must") and len(value) <= MAX_VALUE_CHARACTERS:
        return f"{key} is {value} but {rule}"
    return f"{key}: {rule}"
