"""Network files, optionally gzipped. The content selects the reader, and the file name the writer."""

from bnspark.persistence.formats.base import NetworkFormat
from bnspark.persistence.formats.network_files import read_network, read_network_file, write_network
from bnspark.persistence.formats.registry import SUFFIXES, detect_format, get_format_by_suffix

__all__ = [
    "SUFFIXES",
    "NetworkFormat",
    "detect_format",
    "get_format_by_suffix",
    "read_network",
    "read_network_file",
    "write_network",
]
