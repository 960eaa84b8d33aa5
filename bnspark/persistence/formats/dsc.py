"""Microsoft's DSC format, as also written by bnlearn. It is only read."""

import re

from bnspark.persistence.formats.base import NetworkFile, NetworkFormat

_DSC_START = re.compile(
    r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+(?:belief\s++network\b|network\b(?=(?:(?!\bvariable\b).){0,5000}?"
    r"\bnode\s++\w++\s*+\{))",
    re.DOTALL,
)


class DscFormat(NetworkFormat):
    name = "DSC"
    suffixes = (".dsc",)
    is_writable = False

    def matches_content(self, text: str) -> bool:
        return _DSC_START.match(text) is not None

    def read(self, text: str) -> NetworkFile:
        from bnspark.persistence.formats.dsc_parser import read_dsc

        return read_dsc(text)
