"""Read text by R's grammar into a tree. Nothing here evaluates anything."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from propreg.errors import PropregError
from propreg.formula import limits
from propreg.formula.text import number_label, number_source

_TOKEN = re.compile(
    r"""(?P<space>\s+|\#[^\n]*)
      | (?P<number>(?:0[xX][0-9a-fA-F]{1,15}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?)
      | (?P<name>(?:[^\W\d]|\.)[\w.]*)
      | (?P<quoted>`(?:[^`\\]|\\.)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<sign>%[^%\s]*%|<-|\*\*|::|<=|>=|==|!=|&&|\|\||[-+*/^:<>!&|~(),=])""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?![0-9]))[\w.]*")
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]{1,4}\}|u[0-9a-fA-F]{1,4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'", "`": "`", " ": " "}
_ESCAPING = str.maketrans({"\n": "\\n", "\t": "\\t", "\r": "\\r", "\\": "\\\\"})

_NAN = float("nan")
_WORDS: dict[str, tuple[str, Any]] = {
    "TRUE": ("logical", 1.0),
    "FALSE": ("logical", 0.0),
    "NA": ("logical", _NAN),
    "NA_character_": ("logical", _NAN),
    "NA_real_": ("number", _NAN),
    "NA_integer_": ("number", _NAN),
    "NaN": ("number", _NAN),
    "Inf": ("number", float("inf")),
    "NULL": ("null", None),
}
_COMPARISON, _POWER = 5, 11
_BINARY = {
    **{"~": 1, "|": 2, "||": 2, "&": 3, "&&": 3},
    **dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], _COMPARISON),
    **{"+": 6, "-": 6, "*": 7, "/": 7, "%%": 8, "%/%": 8, "%in%": 8, ":": 9, "^": _POWER},
}
_UNARY = {"~": 1, "!": 4, "+": 10, "-": 10}
_PRINTED_TIGHT = {"/", "^", ":", "%%", "%/%"}
_PACKAGES = ("base", "stats", "splines", "mgcv")
_HINTS = {
    "$": "Name a column alone, without its data frame.",
    "[": "Formulas have no subscripts; make the column in the data.",
    "<-": "For 'less than a negative number', put a space between < and -.",
    "=": "To compare, write ==.",
    **dict.fromkeys("`\"'", "The quote is empty or is not closed."),
}


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """An expression.

    `kind` is name, number, logical, string, null, call, bracket, unary or chain. A chain is a run of operators of one
    precedence, applied from the left, so that a sum of a thousand terms is not a thousand levels deep. `tags` holds
    a chain's operators, or the names of a call's arguments ("" for none). `text` is what R prints.
    """

    kind: str
    text: str
    value: Any = None
    children: tuple["Node", ...] = ()
    tags: tuple[str, ...] = ()
    depth: int = 0


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(source: str) -> Node:
    """The tree of `source`."""
    limits.check("characters", len(source), "The formula")
    return _Parser(source).whole()


def name_node(name: str) -> Node:
    """The expression that stands for a column."""
    return Node("name", _name_source(name), name)


def _name_source(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) and name not in _WORDS else _quote(name, "`")


def _quote(text: str, mark: str) -> str:
    return mark + text.translate(_ESCAPING).replace(mark, "\\" + mark) + mark


def _branch(kind: str, text: str, value: Any, children: list[Node], tags: list[str]) -> Node:
    depth = 1 + max((child.depth for child in children), default=0)
    limits.check("levels of nesting", depth, "The formula")
    return Node(kind, text, value, tuple(children), tuple(tags), depth)


class _Parser:
    """A precedence-climbing parser."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens: list[_Token] = []
        self.at = 0
        start = 0
        while start < len(source):
            found = _TOKEN.match(source, start)
            if found is None:
                raise self.unexpected(_Token("sign", source[start], start))
            if found.lastgroup != "space":
                self.tokens.append(_Token(str(found.lastgroup), "^" if found[0] == "**" else found[0], start))
            start = found.end()
        self.tokens += [_Token("end", "", start)] * 2

    def unexpected(self, token: _Token, hint: str = "") -> PropregError:
        near = self.source[max(0, token.start - 40) : token.start + 40]
        if token.kind == "end":
            return PropregError(f"The formula {near!r} ends too soon. Complete its last term and close its brackets.")
        hint = hint or _HINTS.get(token.text, "Join terms with +, and put a name with spaces or signs in `backticks`.")
        return PropregError(
            f"Cannot read {token.text[:40]!r} at character {token.start + 1} of the formula, in {near!r}. {hint}"
        )

    def take(self) -> _Token:
        token = self.tokens[self.at]
        self.at += token.kind != "end"
        return token

    def accept(self, sign: str) -> bool:
        found = self.tokens[self.at].text == sign
        self.at += found
        return found

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise self.unexpected(self.take())

    def whole(self) -> Node:
        node = self.expression(0, 0)
        self.expect("")
        return node

    def expression(self, above: int, depth: int) -> Node:
        """Read on while the operators bind more tightly than `above`."""
        limits.check("levels of nesting", depth, "The formula")
        node = self.operand(depth)
        while (rank := _BINARY.get(self.tokens[self.at].text, 0)) > above:
            operands, operators, pieces = [node], list[str](), [node.text]
            while _BINARY.get(self.tokens[self.at].text) == rank:
                token = self.take()
                if operators and rank == _COMPARISON:
                    raise self.unexpected(token, "Join two comparisons with &.")
                operands.append(self.expression(rank - (rank == _POWER), depth + 1))
                operators.append(token.text)
                pieces += [token.text if token.text in _PRINTED_TIGHT else f" {token.text} ", operands[-1].text]
            node = _branch("chain", "".join(pieces), None, operands, operators)
        return node

    def operand(self, depth: int) -> Node:
        token = self.take()
        if token.kind == "number":
            digits = token.text.removesuffix("L")
            number = float(int(digits, 16) if digits[:2] in ("0x", "0X") else digits)
            return Node("number", number_source(number) if digits == token.text else number_label(number), number)
        if token.kind == "string":
            text = self.unquote(token)
            return Node("string", _quote(text, '"'), text)
        if token.text in _WORDS:
            return Node(_WORDS[token.text][0], token.text, _WORDS[token.text][1])
        if token.kind in ("name", "quoted"):
            return self.name_or_call(token, depth)
        if token.text in _UNARY:
            inner = self.expression(_UNARY[token.text], depth + 1)
            return _branch("unary", token.text + inner.text, token.text, [inner], [])
        if token.text == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")")
            return _branch("bracket", f"({inner.text})", None, [inner], [])
        raise self.unexpected(token)

    def name_or_call(self, token: _Token, depth: int) -> Node:
        package = ""
        if self.accept("::"):
            if token.text not in _PACKAGES:
                raise self.unexpected(token, f"The packages that a formula can name are {', '.join(_PACKAGES)}.")
            package, token = token.text + "::", self.take()
            if token.kind != "name":
                raise self.unexpected(token)
        name = self.unquote(token)
        if not self.accept("("):
            return Node("name", package + _name_source(name), name)
        arguments: list[Node] = []
        tags: list[str] = []
        while not self.accept(")"):
            if arguments:
                self.expect(",")
            named = self.tokens[self.at].kind in ("name", "quoted", "string") and self.tokens[self.at + 1].text == "="
            tags.append(self.unquote(self.take()) if named else "")
            self.at += named
            arguments.append(self.expression(0, depth + 1))
        listing = ", ".join(
            f"{_name_source(tag)} = {each.text}" if tag else each.text
            for tag, each in zip(tags, arguments, strict=True)
        )
        return _branch("call", f"{package}{_name_source(name)}({listing})", name, arguments, tags)

    def unquote(self, token: _Token) -> str:
        def unescape(found: re.Match[str]) -> str:
            if len(found[1]) > 1 and not 0xD800 <= (code := int(found[1].strip("u{}"), 16)) < 0xE000:
                return chr(code)
            if found[1] not in _ESCAPED:
                raise self.unexpected(token, "Write a backslash as two backslashes.")
            return _ESCAPED[found[1]]

        return token.text if token.kind == "name" else _ESCAPE.sub(unescape, token.text[1:-1])
