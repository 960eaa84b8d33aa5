"""The model format of the UAI inference competitions.

The format has no names. The writer puts names and properties in comments after the last table, where a
reader that does not know comments has already stopped.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from bnspark.core.network import Network
from bnspark.persistence.formats.bif import BifFormat
from bnspark.persistence.formats.declarations import Declarations
from bnspark.persistence.formats.table_format import TableFormat
from bnspark.persistence.formats.table_text import format_table_rows

_UAI_START = re.compile(r"(?:\s++|#[^\n]*+)*+(?:BAYES|MARKOV)(?:\s++|#[^\n]*+)++\d", re.IGNORECASE)
_EXPONENT_NUMBER = re.compile(r"(?<![\d.])[\d.]++e[-+]?\d++")


class UaiFormat(TableFormat):
    name = "UAI"
    suffixes = (".uai",)
    identifier_rules = BifFormat.identifier_rules

    def matches_content(self, text: str) -> bool:
        return _UAI_START.match(text) is not None

    def parse_text(self, text: str) -> Declarations:
        from bnspark.persistence.formats.uai_parser import parse_uai

        return parse_uai(text)

    def format_network(self, network: Network, properties: Sequence[Mapping[str, str]]) -> str:
        count = len(network.names)
        parts = [f"BAYES\n{count}\n{' '.join(str(len(states)) for states in network.states)}\n{count}\n"]
        for child, parents in enumerate(network.parents):
            parts.append(" ".join(map(str, (len(parents) + 1, *parents, child))) + "\n")
        for table in network.to_tables():
            rows = format_table_rows(table, " ", " ", "\n")
            # pgmpy does not read exponents.
            rows = _EXPONENT_NUMBER.sub(lambda match: np.format_float_positional(float(match[0])), rows)
            parts.append(f"\n{table.size}\n{rows}")
        parts.append("\n")
        for index, (name, states) in enumerate(zip(network.names, network.states, strict=True)):
            parts.append(f"# variable {index} {name} {' '.join(states)}\n")
            parts += [f"# property {index} {key}={value}\n" for key, value in properties[index].items()]
        return "".join(parts)
