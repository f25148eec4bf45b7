"""A validation error as one line that names the place, the value and the fix."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ..cluster import redact
from ..core import InputError

_SIMILAR = 0.6

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], values: Any, source: str = "", lines: Mapping[str, int] | None = None) -> Model:
    """`lines` holds the line of each dotted key in the file `source`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _explain(error, model, source, lines or {}) from None


def _explain(error: ValidationError, model: type[BaseModel], source: str, lines: Mapping[str, int]) -> InputError:
    fault, *others = error.errors()
    known = list(_keys(model))
    # Pydantic also lists the members of unions, which mean nothing to a user.
    steps = list(takewhile(lambda step: not str(step).startswith(("constrained-", "literal[")), fault["loc"]))
    key = ".".join(map(str, steps))
    if fault["type"] == "extra_forbidden":
        problem = f"{key} is not a setting; {_advice(key, known)}"
    elif fault["type"] == "value_error":
        problem = f"{key}: {fault['msg'].removeprefix('Value error, ')}"
    elif fault["type"] == "missing":
        problem = f"{key} is missing; add it"
    elif fault["type"] == "model_type":
        problem = (
            f"{key} is a section, so it holds settings and not {repr(fault['input'])[:60]}; {_advice(key + '.', known)}"
        )
    else:
        faults = [fault, *(other for other in others if other["loc"][: len(steps)] == tuple(steps))]
        rules = dict.fromkeys(
            each["msg"].replace("Input should", "it should").replace("tuple", "list") for each in faults
        )
        problem = f"{key} is {repr(fault['input'])[:60]}: {', or '.join(rules)}"
    enclosing = (".".join(map(str, steps[:end])) for end in range(len(steps), 0, -1))
    line = next((lines[each] for each in enclosing if each in lines), None)
    place = f"{source} line {line}: " if line else f"{source}: " if source else ""
    return InputError(redact(place + problem))


def _advice(key: str, known: list[str]) -> str:
    section, _, word = key.rpartition(".")

    def likeness(other: str) -> float:
        other_section, _, other_word = other.rpartition(".")
        return SequenceMatcher(None, word[:100].lower(), other_word.lower()).ratio() + 0.1 * (other_section == section)

    nearest = max(known, key=likeness)
    if likeness(nearest) > _SIMILAR:
        return f"did you mean {nearest}?"
    return "choose from " + ", ".join(each.rpartition(".")[2] for each in known if each.rpartition(".")[0] == section)


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")
