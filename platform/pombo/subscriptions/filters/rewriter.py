"""Writes a filter so that the library runs it in linear time, and gives the results that CEL defines.

The library copies the operand of every `.`, copies the result of `map` and `filter` for every element, compiles
a regular expression at every call, and ends `exists` and `all` at an element that fails. So fields become
indexes, and loops and `matches` call `functions`. Its departures from CEL are listed in `_CORRECTIONS`.
"""

from contextlib import suppress

from pombo.subscriptions.filters import functions
from pombo.subscriptions.filters.inference import Shape
from pombo.subscriptions.filters.syntax import Node, walk

_ITEM = "item"  # every loop's variable, so that the filter's own name for it hides none that is used here
_FAIL = "(1 / 0)"
_EPOCH = "timestamp('1970-01-01T00:00:00Z')"
_TYPE_VALUES = {"timestamp": f"type({_EPOCH})", "duration": "type(duration('0'))"}
_SHORTEST, _LONGEST = (f"duration('{functions.exact_duration(f'{n}ns')}')" for n in (-(2**63), 2**63 - 1))
_IN_RANGE = f".filter(d, d >= {_SHORTEST} && d <= {_LONGEST})[0]"
_UINT_AS_KEY = f"{{0}} <= {2**63 - 1}u ? int({{0}}) : {{0}}"

# What to run instead of an operator or function, by the types of its operands, which are {0} and {1}.
_Cases = dict[tuple[str, ...], str]
_CORRECTIONS: dict[str, _Cases] = {
    "size": {("string",): "length({0})"},  # the library counts bytes
    "int": {("timestamp",): "unix_seconds({0})"},
    "string": {
        ("bool",): "{0} ? 'true' : 'false'",
        ("bytes",): "decode({0})",
        ("timestamp",): "timestamp_text(string({0}))",
        ("duration",): f"duration_text(string({_EPOCH} + {{0}}))",
    },
    "timestamp": {
        # The library keeps the text's offset, and checks the range only in a sum.
        ("string",): f"{_EPOCH} + (timestamp({{0}}) - {_EPOCH})",
        ("int",): "from_unix_seconds({0})",
    },
    "duration": {("string",): "duration(exact_duration({0}))"},
    "getMilliseconds": {("duration",): "{0}.getMilliseconds() % 1000"},
    "+": {("duration", "timestamp"): "{1} + {0}", ("duration", "duration"): "[{0} + {1}]" + _IN_RANGE},
    "-": {
        ("bool",): _FAIL,
        ("int",): "0 - {0}",  # the library's negation wraps around
        ("duration", "duration"): "[{0} - {1}]" + _IN_RANGE,
        ("timestamp", "timestamp"): "[{0} - {1}]" + _IN_RANGE,
    },
    "in": dict.fromkeys((("uint", "map"), ("double", "map")), "[{0}].all(n, {1}.exists(k, k == n))"),
}
# In CEL 1, 1u and 1.0 find the same entry, so maps are built and read with ints where these fit.
_AS_KEY: _Cases = {("uint",): _UINT_AS_KEY}
_AS_INDEX: _Cases = {**_AS_KEY, ("double",): f"double(int({{0}})) == {{0}} ? int({{0}}) : {_FAIL}"}
_AS_ADDEND: _Cases = {("map",): _FAIL}  # the library would append a map's keys to a list


def _repeats_a_key(keys: tuple[Node, ...]) -> bool:
    constants = [(isinstance(key.value, bool), key.value) for key in keys if key.kind == "literal"]
    return len(set(constants)) < len(constants)


def _loop(name: str, source: str, parts: list[str]) -> str:
    match name, parts:
        case "filter", [test]:
            value = f"({test}) ? [{_ITEM}] : []"
        case "map", [result]:
            value = f"[{result}]"
        case "map", [test, result]:
            value = f"({test}) ? [{result}] : []"
        case _:
            value = f"({parts[0]}) ? true : false"
    return f"fold('{name}', {source}.all({_ITEM}, keep({value}) || keep(null)))"


class _Rewriter:
    def __init__(self, shapes: dict[Node, Shape], corrected: bool) -> None:
        self._shapes = shapes
        self._corrected = corrected
        self._texts: dict[Node, str] = {}

    def rewrite(self, tree: Node) -> str:
        for node in walk(tree):
            self._texts[node] = self._text(node, [self._texts[child] for child in node.children])
        return self._texts[tree]

    def _text(self, node: Node, parts: list[str]) -> str:
        name, children = node.text, node.children
        match node.kind, name:
            case "literal" | "name", _:
                return name
            case "variable", _:
                return _ITEM
            case "group", _:
                return f"({parts[0]})"
            case "list", _:
                return f"[{', '.join(parts)}]"
            case "map", _ if self._corrected and _repeats_a_key(children[::2]):
                return _FAIL
            case "map", _:
                keys = (self._by_type(_AS_KEY, "{0}", key) for key in children[::2])
                return "{" + ", ".join(map("{}: {}".format, keys, parts[1::2])) + "}"
            case "select", _:
                return f"{parts[0]}['{name}']"
            case "index", _:
                return f"{parts[0]}[{self._by_type(_AS_INDEX, '{0}', children[1])}]"
            case "loop", _:
                return _loop(name, parts[0], parts[1:])
            case "operator", "?":
                return "{} ? {} : {}".format(*parts)
            case "operator", "+" if "list" in self._shapes[node].types:
                self._texts[children[1]] = self._by_type(_AS_ADDEND, "{0}", children[1])
            case "function", "has":
                select = children[0].ungrouped
                return f"has({self._texts[select.children[0]]}.{select.text})"
            case _, "matches":
                return f"search({parts[0]}, {parts[1]})"
            case "method", _ if name.startswith("get") and len(parts) == 2:
                return f"in_zone({parts[0]}, {parts[1]}).{name}()"
            case "function", "duration" if isinstance(text := children[0].value, str):
                with suppress(ValueError):
                    return f"duration('{functions.exact_duration(text)}')"
        return self._by_type(_CORRECTIONS.get(name, {}), _plain(node), *children)

    def _by_type(self, cases: _Cases, otherwise: str, *operands: Node) -> str:
        """Fills in the case that fits the operands. Their types are tested when the filter runs, unless known."""
        possible = [self._shapes[each].types for each in operands]
        template = otherwise
        for types, case in cases.items() if self._corrected else ():
            if len(types) == len(operands) and all(map(frozenset.__contains__, possible, types)):
                tests = [
                    f"type({{{n}}}) == {_TYPE_VALUES.get(type, type)}"
                    for n, type in enumerate(types)
                    if len(possible[n]) > 1
                ]
                template = f"{' && '.join(tests)} ? ({case}) : {template}" if tests else case
        if template == otherwise:
            return template.format(*(self._texts[each] for each in operands))
        return self._fill(template, operands)

    def _fill(self, template: str, operands: tuple[Node, ...]) -> str:
        """An operand that takes work is worked out once, and named by a loop over that one value."""
        texts, named = [], {}
        for n, operand in enumerate(operands):
            text = self._texts[operand]
            if template.count(f"{{{n}}}") > 1 and operand.ungrouped.path[0].children:
                named[f"v{n}"] = text
                text = f"v{n}"
            texts.append(f"({text})" if operand.kind == "operator" else text)
        filled = template.format(*texts)
        for name, text in named.items():
            filled = f"[{text}].map({name}, {filled})[0]"
        return filled if named else f"({filled})"


def _plain(node: Node) -> str:
    """The operator or the call as the filter has it, with {0} and {1} for its operands."""
    if node.kind == "operator":
        return f"{{0}} {node.text} {{1}}" if len(node.children) == 2 else f"{node.text}{{0}}"
    if node.kind == "function":
        return f"{node.text}({{0}})"
    return f"{{0}}.{node.text}({'{1}' if len(node.children) == 2 else ''})"


def rewrite(tree: Node, shapes: dict[Node, Shape], *, corrected: bool = True) -> str:
    return _Rewriter(shapes, corrected).rewrite(tree)
