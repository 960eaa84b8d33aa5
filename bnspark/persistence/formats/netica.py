"""Netica's text format, DNET. It is only read."""

import re

from bnspark.persistence.formats.base import NetworkFile, NetworkFormat

_DNET_START = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+bnet\s++[^\s{]++\s*+\{", re.DOTALL)


class NeticaFormat(NetworkFormat):
    name = "Netica DNET"
    suffixes = (".dne", ".dnet")
    is_writable = False

    def matches_content(self, text: str) -> bool:
        return _DNET_START.match(text) is not None

    def read(self, text: str) -> NetworkFile:
        from bnspark.persistence.formats.netica_parser import read_netica

        return read_netica(text)
