"""The supported network formats, and their lookup by content or by file suffix."""

from bnspark.errors import SettingsError
from bnspark.persistence.formats.base import NetworkFormat
from bnspark.persistence.formats.bif import BifFormat
from bnspark.persistence.formats.dsc import DscFormat
from bnspark.persistence.formats.gaussian_json import GaussianJsonFormat
from bnspark.persistence.formats.hugin import HuginFormat
from bnspark.persistence.formats.netica import NeticaFormat
from bnspark.persistence.formats.uai import UaiFormat
from bnspark.persistence.formats.xdsl import XdslFormat
from bnspark.persistence.formats.xmlbif import XmlBifFormat

NETWORK_FORMATS: tuple[NetworkFormat, ...] = (
    BifFormat(),
    XmlBifFormat(),
    XdslFormat(),
    HuginFormat(),
    UaiFormat(),
    DscFormat(),
    NeticaFormat(),
    GaussianJsonFormat(),
)
GZIP_SUFFIX = ".gz"

_UNCOMPRESSED_SUFFIXES = [suffix for network_format in NETWORK_FORMATS for suffix in network_format.suffixes]
_WRITABLE_SUFFIXES = [
    suffix for writer in NETWORK_FORMATS if writer.is_writable for suffix in writer.suffixes
]
SUFFIXES = (*_WRITABLE_SUFFIXES, *(suffix + GZIP_SUFFIX for suffix in _WRITABLE_SUFFIXES))  # For export.


def detect_format(text: str) -> NetworkFormat | None:
    """Return the first format that matches the start of `text`, or None."""
    return next((candidate for candidate in NETWORK_FORMATS if candidate.matches_content(text)), None)


def get_format_by_suffix(name: str) -> NetworkFormat:
    """Return the format for the suffix of `name`, ignoring `.gz`. Raises SettingsError if there is none."""
    for network_format in NETWORK_FORMATS:
        if name.lower().removesuffix(GZIP_SUFFIX).endswith(network_format.suffixes):
            return network_format
    *names, last_name = (network_format.name for network_format in NETWORK_FORMATS)
    format_names = f"{', '.join(names)} or {last_name}"
    raise SettingsError(
        f"{name} is not a network file: expected {format_names} ({', '.join(_UNCOMPRESSED_SUFFIXES)})."
    )
