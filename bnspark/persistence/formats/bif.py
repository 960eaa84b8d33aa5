"""The BIF format. For compatibility, the writer emits only ASCII word characters and labelled rows."""

import re
from collections.abc import Mapping, Sequence

from bnspark.core.network import Network
from bnspark.persistence.formats.declarations import Declarations
from bnspark.persistence.formats.dsc import DscFormat
from bnspark.persistence.formats.identifiers import IdentifierRules, to_word_characters
from bnspark.persistence.formats.table_format import TableFormat
from bnspark.persistence.formats.table_text import format_table_rows

_BIF_START = re.compile(
    r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+(?:(?:network|variable)\b[^{}]{0,200}\{|probability\s*\()",
    re.IGNORECASE | re.DOTALL,
)
_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete", "default", "table"}
# R's bnlearn accepts only word characters, and aGrUM parses digits followed by an exponent as a number.
_IDENTIFIER = re.compile(r"(?:[A-Za-z_]|[0-9]+[A-DF-Za-df-z_])\w*", re.ASCII)
_INTEGER = re.compile(r"[0-9]+")
# pgmpy also matches these keywords in a table's header, and parses what follows as numbers.
_KEYWORD_BEFORE_NUMBER = re.compile(r"(table|default)(?=[0-9eE])")


def _sanitize_identifier(text: str) -> str:
    if not _IDENTIFIER.fullmatch(text):
        text = to_word_characters(text)
        text = text if _IDENTIFIER.fullmatch(text) else f"_{text}"
    return f"{text}_" if text in _KEYWORDS else text


def _sanitize_name(text: str) -> str:
    return _KEYWORD_BEFORE_NUMBER.sub(r"\1_", _sanitize_identifier(text))


def _sanitize_state(text: str) -> str:
    return text if _INTEGER.fullmatch(text) else _sanitize_identifier(text)


class BifFormat(TableFormat):
    name = "BIF"
    suffixes = (".bif",)
    # pgmpy matches variable names case-insensitively, and aGrUM rejects a variable with one state.
    identifier_rules = IdentifierRules(
        _sanitize_name, _sanitize_state, names_ignore_case=True, allows_constants=False
    )

    def matches_content(self, text: str) -> bool:
        return _BIF_START.match(text) is not None and not DscFormat().matches_content(text)

    def parse_text(self, text: str) -> Declarations:
        from bnspark.persistence.formats.bif_parser import parse_bif

        return parse_bif(text)

    def format_network(self, network: Network, properties: Sequence[Mapping[str, str]]) -> str:
        parts = ["network bnspark {\n}\n"]
        for name, states, values in zip(network.names, network.states, properties, strict=True):
            parts.append(
                f"variable {name} {{\n  type discrete [ {len(states)} ] {{ {', '.join(states)} }};\n"
            )
            parts += [*(f'  property {key} = "{value}";\n' for key, value in values.items()), "}\n"]
        for name, parents, cpt in zip(network.names, network.parents, network.to_tables(), strict=True):
            condition = " | " + ", ".join(network.names[parent] for parent in parents) if parents else ""
            labels = [
                [state + (") " if parent == parents[-1] else ", ") for state in network.states[parent]]
                for parent in parents
            ]
            parts += [
                f"probability ( {name}{condition} ) {{\n",
                format_table_rows(cpt, "  (" if parents else "  table ", ", ", ";\n", labels),
                "}\n",
            ]
        return "".join(parts)
