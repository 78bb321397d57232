"""The syntax of a Liberty file: its nested groups, and its Boolean functions. Faults are raised as ValueError."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Function = Callable[[Mapping[str, Any]], Any]  # of pins' values, each an array of bits; "1" names the constant

_IGNORED = re.compile(r"/\*.*?\*/|(?<!:)//[^\n]*|\\[ \t]*\n", re.DOTALL)
_STATEMENT = re.compile(
    r"""[\s;]*(?:
        (?P<name>[\w.]+)\s*(?:
            :\s*(?:"(?P<quoted>[^"]*)"|(?P<value>[^;\n}]*))
          | \((?P<arguments>(?:"[^"]*"|[^")])*+)\)\s*(?P<opens>\{)?)
      | \})""",
    re.VERBOSE,
)
# From the weakest to the strongest. Two operands side by side are an AND too.
_OPERATORS = ((("|", "+"), operator.or_), (("&", "*"), operator.and_), (("^",), operator.xor))


@dataclass
class Group:
    kind: str
    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    groups: list["Group"] = field(default_factory=list)

    def all(self, kind: str) -> list["Group"]:
        return [group for group in self.groups if group.kind == kind]

    def numbers(self, attribute: str) -> list[float]:
        return [float(number) for number in self.attributes[attribute].replace(",", " ").split()]


def parse_groups(text: str) -> Group:
    """Return the file's top level, with all quotation marks dropped."""
    text = _IGNORED.sub("", text).rstrip("; \t\n")
    open_groups, position = [Group("file")], 0
    while position < len(text):
        found = _STATEMENT.match(text, position)
        if not found or (not found["name"] and len(open_groups) == 1):
            raise ValueError(f"{text[position : position + 200].strip()[:40]!r} is not a Liberty statement")
        position = found.end()
        value = (found["quoted"] or found["value"] or found["arguments"] or "").replace('"', "").strip()
        if found["opens"]:
            open_groups.append(Group(found["name"], value))
            open_groups[-2].groups.append(open_groups[-1])
        elif found["name"]:
            open_groups[-1].attributes[found["name"]] = value
        else:
            open_groups.pop()
    if len(open_groups) > 1:
        raise ValueError(f"it ends inside the group {open_groups[-1].kind}")
    return open_groups[0]


def parse_function(text: str) -> Function:
    tokens = ["", *reversed(re.findall(r"[\w\[\].]+|\S", text))]

    def expression(level: int = 0) -> Function:
        if level == len(_OPERATORS):
            return operand()
        signs, combine = _OPERATORS[level]
        operands = [expression(level + 1)]
        while tokens[-1] in signs or (combine is operator.and_ and re.match(r"[\w(!]", tokens[-1])):
            if tokens[-1] in signs:
                tokens.pop()
            operands.append(expression(level + 1))
        return _joined(combine, operands)

    def operand() -> Function:
        if not re.match(r"[\w(!]", token := tokens.pop()):
            raise ValueError(f"the function {text!r} lacks an operand")
        if token == "!":
            return _inverted(operand())
        result = expression() if token == "(" else _pin(token)
        if token == "(" and tokens.pop() != ")":
            raise ValueError(f"the function {text!r} lacks a bracket")
        while tokens[-1] == "'":
            tokens.pop()
            result = _inverted(result)
        return result

    function = expression()
    if tokens[-1]:
        raise ValueError(f"the function {text!r} has a stray {tokens[-1]!r}")
    return function


def _pin(name: str) -> Function:
    return _inverted(_pin("1")) if name == "0" else operator.itemgetter(name)


def _inverted(function: Function) -> Function:
    return lambda pins: ~function(pins)


def _joined(combine: Callable[[Any, Any], Any], operands: list[Function]) -> Function:
    if len(operands) == 1:
        return operands[0]
    first, rest = operands[0], _joined(combine, operands[1:])
    return lambda pins: combine(first(pins), rest(pins))
