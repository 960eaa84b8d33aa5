"""Conversion of names and states to the identifiers that a format allows."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

_SYMBOL_NAMES = {"<=": "le", ">=": "ge", "≤": "le", "≥": "ge", "<": "lt", ">": "gt", "+": "plus", "%": "pct"}
_SYMBOL = re.compile("|".join(map(re.escape, _SYMBOL_NAMES)))
_MINUS = re.compile(r"(?<![\w.])-(?=\.?[0-9])")


@dataclass(frozen=True)
class IdentifierRules:
    """The variable names and states that a format can represent.

    Each function returns the closest valid identifier, and must keep a numeric suffix such as `_2`.
    """

    sanitize_name: Callable[[str], str]
    sanitize_state: Callable[[str], str]
    names_ignore_case: bool = False
    allows_constants: bool = True  # Whether a variable may have a single state.


def sanitize_identifiers(
    names: Sequence[str], states: Sequence[tuple[str, ...]], rules: IdentifierRules
) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    """Return names and states that satisfy `rules`. A constant variable may gain a placeholder state."""
    if not rules.allows_constants:
        states = [(*labels, "never") if len(labels) == 1 else labels for labels in states]
    return (
        _assign_identifiers(names, rules.sanitize_name, str.lower if rules.names_ignore_case else str),
        tuple(_assign_identifiers(labels, rules.sanitize_state, str) for labels in states),
    )


def to_word_characters(text: str) -> str:
    """Return `text` in ASCII letters, digits and underscores, with symbols and other letters spelled out."""
    symbols_replaced = _SYMBOL.sub(
        lambda symbol: f" {_SYMBOL_NAMES[symbol[0]]} ", _MINUS.sub(" minus ", text)
    )
    characters = (
        character
        for character in unicodedata.normalize("NFKD", symbols_replaced)
        if not unicodedata.combining(character)
    )
    escaped = (
        f" u{ord(character):04x} " if character.isalpha() and not character.isascii() else character
        for character in characters
    )
    return "_".join(re.findall(r"\w+", "".join(escaped), re.ASCII))


def _assign_identifiers(
    texts: Sequence[str], sanitize: Callable[[str], str], key: Callable[[str], str]
) -> tuple[str, ...]:
    """Return a unique identifier for each text. Valid texts have priority; others may get a suffix."""
    preferred = list(map(sanitize, texts))
    identifiers: dict[int, str] = {}
    used_keys: set[str] = set()
    suffix_counters = {key(text): count(2) for text in preferred}
    for index in sorted(range(len(texts)), key=lambda index: preferred[index] != texts[index]):
        text = stem = preferred[index]
        while key(text) in used_keys or (text != stem and key(text) in suffix_counters):
            text = sanitize(f"{stem}_{next(suffix_counters[key(stem)])}")
        identifiers[index] = text
        used_keys.add(key(text))
    return tuple(identifiers[index] for index in range(len(texts)))
