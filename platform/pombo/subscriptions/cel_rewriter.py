"""Checks what a CEL expression can cost, and rewrites it so that the library runs it in linear time.

The library copies the operand of every `.`, copies the result of `map` and `filter` for every element, compiles
a regular expression at every call, and ends `exists` and `all` at an element that fails. So fields become
indexes, and loops and `matches` call the functions that `pombo.filters` supplies.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from pombo.errors import PomboError

# A point is about one pass over the event.
MAX_COST = 150
_LOOP_COST = 10
_CONCATENATION_COST = 5
_MATCH_COST = 20  # of a call for each element; the expression's own size comes on top

_TOKEN = re.compile(
    r"""//[^\n]*
      | [bB]?[rR](?:'''.*?'''|\"""(?:.*?)\"""|'[^'\r\n]*'|"[^"\r\n]*")
      | [bB]?(?:'''(?:\\.|[^\\])*?'''|\"""(?:\\.|[^\\])*?\"""|'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")
      | 0x[0-9a-fA-F]+[uU]? | \d*\.?\d+(?:[eE][+-]?\d+)?[uU]?
      | \w+ | [=!<>]= | && | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_LOGIC = {"&&", "||", "?", ":"}
_OPERATORS = {*_COMPARISONS, *_LOGIC, "in", "+", "-", "*", "/", "%"}
_CONSTANTS = {"true", "false", "null"}
_TYPES = {"int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"}
_FUNCTIONS = {
    "size",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "timestamp",
    "duration",
    "type",
    "dyn",
    "has",
}
_TIME_PARTS = "FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds Milliseconds"
_METHODS = {  # with how many arguments
    **dict.fromkeys(("contains", "startsWith", "endsWith"), 1),
    **dict.fromkeys(("size", *(f"get{part}" for part in _TIME_PARTS.split())), 0),
}
_LOOPS = {"exists", "all", "exists_one", "existsOne", "map", "filter"}
_SMALL_FIELDS = "event_id|type|source|time|tenant|idempotency_key|seat|ordering_key|deliver_at"
_is_small = re.compile(rf"event\['({_SMALL_FIELDS})'\]").match


def refusal(reason: str) -> PomboError:
    return PomboError("invalid_subscription", f"filter {reason}")


def _too_costly(reason: str) -> PomboError:
    return refusal(f"could cost more than one pass over the event: {reason}")


class _Term(NamedTuple):
    text: str
    is_constant: bool = False
    is_path: bool = False  # `event`, with constant fields and indexes
    length: int | None = None  # of a list of constants

    @property
    def is_data(self) -> bool:
        """Whether it is a part of the event that may be large."""
        return self.is_path and not _is_small(self.text)


def _is_literal(token: str) -> bool:
    return token in _CONSTANTS or token[-1] in "'\"" or token.lstrip(".")[:1].isdigit()


class _Rewriter:
    """Reads an expression that the library has compiled. Precedence is left to the library."""

    def __init__(self, expression: str, regex_cost: Callable[[str], int]) -> None:
        self._tokens = ["", *(each for each in _TOKEN.findall(expression)[::-1] if not each.startswith("//"))]
        self._regex_cost = regex_cost
        self._variable: str | None = None  # of the loop that is being read
        self._over_data = False  # whether that loop's length depends on the event
        self._repeats = 1  # its length, if not
        self._cost = 0

    def rewrite(self) -> str:
        text = self._expression().text
        self._expect("")
        return text

    def _take(self, token: str) -> bool:
        if found := self._tokens[-1] == token:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise refusal(f"cannot have {self._tokens[-1]!a} there")

    def _charge(self, cost: int) -> None:
        self._cost += cost * self._repeats
        if self._cost > MAX_COST:
            raise refusal("does too much for each event: use fewer or shorter loops, patterns and additions")

    def _expression(self) -> _Term:
        terms, operators = [self._signed()], []
        while self._tokens[-1] in _OPERATORS:
            operators.append(self._tokens.pop())
            self._charge(_CONCATENATION_COST * (operators[-1] == "+"))
            terms.append(self._signed())
        for index, term in enumerate(terms):
            beside = set(operators[max(0, index - 1) : index + 1])
            is_compared = beside & _COMPARISONS and beside <= _COMPARISONS | _LOGIC
            # A comparison costs no more than its smaller side, which must therefore not be data too.
            faces_data = index and operators[index - 1] in _COMPARISONS and terms[index - 1].is_data
            if faces_data or not is_compared:
                self._use(term)
        if not operators:
            return terms[0]
        rest = (f" {operator} {term.text}" for operator, term in zip(operators, terms[1:], strict=True))
        return _Term(terms[0].text + "".join(rest))

    def _use(self, term: _Term) -> str:
        """The text of a term whose whole value is about to be read or copied."""
        if self._over_data and term.is_data:
            raise _too_costly(
                "a loop over the event's data may use other data only as one side of a comparison"
            )
        return term.text

    def _signed(self) -> _Term:
        signs = ""
        while self._tokens[-1] in ("!", "-"):
            signs += self._tokens.pop()
        term = self._member()
        return _Term(signs + self._use(term), term.is_constant) if signs else term

    def _member(self) -> _Term:
        term = self._primary()
        while True:
            self._charge(self._over_data)
            if self._take("["):
                index = self._expression()
                self._expect("]")
                is_path = term.is_path and index.is_constant
                term = _Term(f"{term.text if is_path else self._use(term)}[{index.text}]", is_path=is_path)
            elif not self._take("."):
                return term
            elif (name := self._tokens.pop()) and self._take("("):
                term = self._loop(term, name) if name in _LOOPS else self._method(term, name)
            else:
                term = _Term(f"{term.text}['{name}']", is_path=term.is_path)

    def _list(self, closer: str) -> list[_Term]:
        items = []
        while not self._take(closer):
            if not self._take(","):
                items.append(self._expression())
        return items

    def _primary(self) -> _Term:
        token = self._tokens.pop()
        if token in ("(", "[", "{"):
            closer = {"(": ")", "[": "]", "{": "}"}[token]
            items = self._list(closer)
            length = len(items) if token == "[" and all(item.is_constant for item in items) else None
            return _Term(token + ", ".join(item.text for item in items) + closer, length=length)
        if _is_literal(token):
            return _Term(token, is_constant=True)
        if self._take("("):
            return self._function(token, self._list(")"))
        if token == self._variable or token in _TYPES:
            return _Term(token)
        if token != "event":
            raise refusal(
                f"names {token!a}, which is unknown: the envelope is event, as in event.data.amount"
            )
        self._charge(1)
        return _Term(token, is_path=True)

    def _function(self, name: str, arguments: list[_Term]) -> _Term:
        if name == "matches" and len(arguments) == 2:
            return self._matches(*arguments)
        if name not in _FUNCTIONS or len(arguments) != 1:
            raise refusal(f"calls {name}() with {len(arguments)} arguments, and there is no such function")
        text = re.sub(r"\['(\w+)'\]$", r".\1", arguments[0].text) if name == "has" else arguments[0].text
        return _Term(f"{name}({text})")

    def _method(self, target: _Term, name: str) -> _Term:
        arguments = self._list(")")
        if name == "matches" and len(arguments) == 1:
            return self._matches(target, *arguments)
        if _METHODS.get(name) != len(arguments):
            raise refusal(f"calls .{name}() with {len(arguments)} arguments, and there is no such function")
        return _Term(f"{self._use(target)}.{name}({', '.join(each.text for each in arguments)})")

    def _matches(self, subject: _Term, pattern: _Term) -> _Term:
        if not pattern.is_constant:
            raise _too_costly("the pattern of matches() must be a string in quotes")
        self._charge(self._regex_cost(pattern.text) + _MATCH_COST * self._over_data)
        return _Term(f"search({self._use(subject)}, {pattern.text})")

    def _loop(self, source: _Term, name: str) -> _Term:
        if self._variable is not None:
            raise _too_costly(f"{name}() is inside another loop")
        if not source.is_path and source.length is None:
            raise _too_costly(f"{name}() must run directly over a field of the event or a list of constants")
        self._charge(_LOOP_COST)
        self._variable = variable = self._tokens.pop()
        self._over_data, self._repeats = source.is_path, source.length or 1
        parts = [f"({part.text})" for part in self._list(")")]
        self._variable, self._over_data, self._repeats = None, False, 1

        match name, parts:
            case "exists" | "all" | "exists_one" | "existsOne", [test]:
                fold, value = name.replace("One", "_one"), f"{test} ? true : false"
            case "filter", [test]:
                fold, value = "list", f"{test} ? [{variable}] : []"
            case "map", [result]:
                fold, value = "list", f"[{result}]"
            case "map", [test, result]:
                fold, value = "list", f"{test} ? [{result}] : []"
            case _:
                raise refusal(f"must call {name}() with one name and one expression")
        return _Term(f"fold('{fold}', {source.text}.all({variable}, keep({value}) || keep(null)))")


def rewrite(expression: str, regex_cost: Callable[[str], int]) -> str:
    """`regex_cost` is given each pattern, as a CEL literal. Raises `invalid_subscription`."""
    return _Rewriter(expression, regex_cost).rewrite()
