"""The syntax tree of a filter. The library decides what is valid CEL, but does not show its own tree."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pombo.subscriptions.filters import library
from pombo.subscriptions.filters.library import refusal

_TOKEN = re.compile(
    r"""//[^\n]*
      | [bB]?[rR](?:'''.*?'''|\"""(?:.*?)\"""|'[^'\r\n]*'|"[^"\r\n]*")
      | [bB]?(?:'''(?:\\.|[^\\])*?'''|\"""(?:\\.|[^\\])*?\"""|'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")
      | 0x[0-9a-fA-F]+[uU]? | \d*\.?\d+(?:[eE][+-]?\d+)?[uU]?
      | \w+ | [=!<>]= | && | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL_TYPES = re.compile(
    r"""(?P<bool>true|false) | (?P<null_type>null) | (?P<bytes>[bB].*['"]) | (?P<string>.*['"])
      | (?P<uint>\d.*[uU]) | (?P<int>-?(?:\d+|0x.*)) | (?P<double>-?\.?\d.*)""",
    re.VERBOSE | re.DOTALL,
)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LEVELS = (("||",), ("&&",), (*COMPARISONS, "in"), ("+", "-"), ("*", "/", "%"))
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_LOOPS = {"exists", "all", "exists_one", "existsOne", "map", "filter"}

Kind = Literal[
    "literal",
    "name",
    "variable",  # of a loop
    "group",  # parentheses
    "list",
    "map",  # its children are key, value, key, value
    "select",
    "index",
    "operator",  # with one, two or three children
    "function",
    "method",  # the receiver is the first child
    "loop",  # its children are what it runs over, and one or two expressions
]


@dataclass(frozen=True, eq=False)
class Node:
    kind: Kind
    text: str  # the literal, name, field, operator or bracket
    offset: int  # of that text in the filter
    children: tuple["Node", ...] = ()
    source: "Node | None" = None  # what a variable runs over

    @cached_property
    def value(self) -> Any:
        """Of a literal. None for any other node."""
        return library.execute(library.compile(self.text)) if self.kind == "literal" else None

    @property
    def field(self) -> str | None:
        """The name in `a.name` or `a["name"]`."""
        if self.kind == "index" and isinstance(key := self.children[1].value, str):
            return key
        return self.text if self.kind == "select" else None

    @property
    def ungrouped(self) -> "Node":
        return self.children[0].ungrouped if self.kind == "group" else self

    @property
    def is_constant(self) -> bool:
        is_signed = self.kind == "operator" and len(self.children) == 1
        return self.children[0].is_constant if is_signed else self.kind == "literal"

    @property
    def path(self) -> list["Node"]:
        """The fields and constant indexes that lead to this node, after the node that they start from."""
        steps = [self]
        while (node := steps[-1]).kind == "select" or (node.kind == "index" and node.children[1].is_constant):
            steps.append(node.children[0])
        return steps[::-1]


def literal_type(token: str) -> str | None:
    return match.lastgroup if (match := _LITERAL_TYPES.fullmatch(token)) else None


def walk(tree: Node) -> list[Node]:
    """Every node, after its children. A chain of 500 operators is too deep a tree for recursion."""
    found, waiting = [], [tree]
    while waiting:
        found.append(waiting.pop())
        waiting += found[-1].children
    return found[::-1]


class _Parser:
    def __init__(self, expression: str) -> None:
        tokens = [(each[0], each.start()) for each in _TOKEN.finditer(expression) if each[0][:2] != "//"]
        self._tokens = [("", len(expression)), *tokens[::-1]]
        self._variables: dict[str, Node] = {}

    def parse(self) -> Node:
        tree = self._expression()
        self._expect("")
        return tree

    @property
    def _next(self) -> str:
        return self._tokens[-1][0]

    def _take(self, token: str) -> bool:
        if found := self._next == token:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise refusal(f"cannot have {self._next!a} there")

    def _expression(self) -> Node:
        operands, operators = [self._signed()], list[tuple[str, int]]()
        while operators or self._next in _PRECEDENCE:
            if operators and _PRECEDENCE[operators[-1][0]] >= _PRECEDENCE.get(self._next, -1):
                operands[-2:] = [Node("operator", *operators.pop(), tuple(operands[-2:]))]
            else:
                operators.append(self._tokens.pop())
                operands.append(self._signed())
        if self._next != "?":
            return operands[0]
        mark, chosen = self._tokens.pop(), self._expression()
        self._expect(":")
        return Node("operator", *mark, (operands[0], chosen, self._expression()))

    def _signed(self) -> Node:
        signs = []
        while self._next in ("!", "-"):
            signs.append(self._tokens.pop())
        # A lone minus belongs to its number, since the lowest int has no positive twin.
        if [sign for sign, _ in signs].count("-") == 1 and literal_type(self._next) in ("int", "double"):
            self._tokens[-1] = ("-" + self._next, signs.pop()[1])
        operand = self._member()
        return Node("operator", *signs[0], (operand,)) if len(signs) % 2 else operand

    def _member(self) -> Node:
        node = self._primary()
        while self._next in ("[", "."):
            mark = self._tokens.pop()
            if mark[0] == "[":
                node = Node("index", *mark, (node, self._expression()))
                self._expect("]")
            elif (name := self._tokens.pop()) and not self._take("("):
                node = Node("select", *name, (node,))
            elif name[0] in _LOOPS:
                node = self._loop(node, *name)
            else:
                node = Node("method", *name, (node, *self._list(")")))
        return node

    def _loop(self, source: Node, name: str, offset: int) -> Node:
        outer, (variable, _) = self._variables, self._tokens.pop()
        self._variables = {**outer, variable: source}
        parts = self._list(")") if variable.isidentifier() and not literal_type(variable) else ()
        self._variables = outer
        if len(parts) != 1 and (name, len(parts)) != ("map", 2):
            raise refusal(f"must call {name}() with one name and one expression")
        return Node("loop", name.replace("One", "_one"), offset, (source, *parts))

    def _list(self, closer: str) -> tuple[Node, ...]:
        items = []
        while not self._take(closer):
            if not (self._take(",") or self._take(":")):
                items.append(self._expression())
        return tuple(items)

    def _primary(self) -> Node:
        token, offset = self._tokens.pop()
        match token:
            case "(":
                return Node("group", token, offset, self._list(")"))
            case "[":
                return Node("list", token, offset, self._list("]"))
            case "{":
                return Node("map", token, offset, self._list("}"))
        if literal_type(token):
            return Node("literal", token, offset)
        if not token.isidentifier():
            raise refusal(f"cannot have {token!a} there")
        if self._take("("):
            return Node("function", token, offset, self._list(")"))
        if self._next == "{":
            raise refusal("cannot have '{' there")
        if token in self._variables:
            return Node("variable", token, offset, source=self._variables[token])
        return Node("name", token, offset)


def parse(expression: str) -> Node:
    """Raises `invalid_subscription`."""
    library.compile(expression)
    return _Parser(expression).parse()
