"""The syntax that Hugin NET, DSC and Netica's DNET share: statements, and nested blocks in braces.

A whole statement is one token, so a large table costs one regular expression match.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from bnspark.persistence.formats.declarations import NetworkFormatError

STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
C_COMMENT = r"//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)"

_GRAMMAR = rf"""
start: _item*
_item: block | TEXT? ";"
block: TEXT "{{" _item* TEXT? "}}"
TEXT: /(?!\s)(?:[^{{}};"]++|{STRING})++/
%ignore /\s+/
"""
_ESCAPE = re.compile(r'\\(?:\r?\n\t*|(["\\nt]))')
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", None: ""}
_ITEM = re.compile(rf'{STRING}|[^\s,()"]++')
_PUNCTUATION = str.maketrans("(),", "   ")


class Statement(NamedTuple):
    text: str
    line: int | None


class Block(NamedTuple):
    header: str  # The text before the opening brace.
    line: int | None
    statements: list[Statement]
    blocks: list["Block"]


class _BlockBuilder(Transformer):
    def start(self, items: list[Token | Block]) -> Block:
        return self.block([Token("TEXT", ""), *items])

    def block(self, items: list) -> Block:
        header, *body = items
        statements = [Statement(item.strip(), item.line) for item in body if isinstance(item, Token)]
        blocks = [item for item in body if isinstance(item, Block)]
        return Block(header.strip(), header.line, statements, blocks)


@cache
def _build_parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_BlockBuilder())


def parse_blocks(text: str, comment_pattern: str) -> Block:
    """Return a block without a header that holds all of `text`. Raises NetworkFormatError on bad syntax."""
    text = re.sub(
        f"({STRING})|{comment_pattern}", lambda match: match[1] or " " + "\n" * match[0].count("\n"), text
    )
    try:
        root = _build_parser().parse(text.rstrip("\x1a\0"))
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise NetworkFormatError("the file ends inside a block or a statement.", error.line) from None
        character = text[error.pos_in_stream :][:1]
        problem = "a string is never closed." if character == '"' else f"unexpected {character!r}."
        raise NetworkFormatError(problem, error.line) from None
    assert isinstance(root, Block)
    return root


def parse_attributes(statements: Iterable[Statement]) -> dict[str, Statement]:
    """Return the value of each `name = value`, by name. Raises NetworkFormatError for any other statement."""
    attributes: dict[str, Statement] = {}
    for text, line in statements:
        name, separator, value = text.partition("=")
        if not separator or len(name.split()) != 1:
            raise NetworkFormatError(f"expected 'NAME = VALUE;', but found {shorten_text(text)}.", line)
        attributes[name.strip()] = Statement(value.strip(), line)
    return attributes


def split_items(value: Statement | None) -> list[str]:
    """Return the unquoted items of a list, which may be nested. Commas and whitespace separate them."""
    if value is None:
        return []
    if '"' not in value.text:
        return value.text.translate(_PUNCTUATION).split()
    return list(map(unquote_string, _ITEM.findall(value.text)))


def check_list(value: Statement) -> Statement:
    """Return `value`. Raises NetworkFormatError unless it is in balanced parentheses."""
    text = re.sub(STRING, "", value.text)
    if not (text.startswith("(") and text.endswith(")")) or text.count("(") != text.count(")") or "=" in text:
        raise NetworkFormatError(
            f"expected a list in balanced parentheses and then ';', but found {shorten_text(value.text)}.",
            value.line,
        )
    return value


def unquote_string(text: str) -> str:
    """Return the content of a quoted string, or else `text` itself."""
    if not text.startswith('"'):
        return text
    return _ESCAPE.sub(lambda match: _ESCAPED_CHARACTERS.get(match[1], match[1]), text[1:-1])


def parse_family(text: str, line: int | None) -> tuple[str, tuple[str, ...]]:
    """Return the variable and the parents in `( VARIABLE | PARENTS )`."""
    children, _, parents = (split_items(Statement(part, line)) for part in text.partition("|"))
    if len(children) != 1:
        raise NetworkFormatError(
            f"expected one variable before '|', but found {shorten_text(text)}. "
            "Joint tables of several variables are not supported.",
            line,
        )
    return children[0], tuple(parents)


def shorten_text(text: str) -> str:
    """Return the start of `text`, quoted for an error message."""
    return repr(" ".join(text[:200].split())[:40])
