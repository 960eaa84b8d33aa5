"""The URIs of pyarrow's filesystems, parsed without loading pyarrow."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

# The other scheme names that Hadoop and pyarrow have for one filesystem map to pyarrow's name.
_ARROW_SCHEMES = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gs"),
    **{scheme: scheme for scheme in ("abfs", "abfss", "hdfs")},
}
_HADOOP_SCHEMES = ("s3a", "s3n", "hdfs")
# A question mark starts the options only before `name=`. Any other one is a wildcard.
_URI = re.compile(
    r"(?P<scheme>\w+):(//((?P<login>[^/]*:[^/]*)@)?(?P<authority>[^/?]*))?(?P<path>.*?)"
    r"(\?(?P<options>[a-z_]+=[^?]*))?",
    re.DOTALL,
)


@dataclass(frozen=True)
class ArrowUri:
    """A URI of the form `scheme://login@authority/path?options`. As in Hadoop, the path is literal."""

    scheme: str
    authority: str
    path: str  # Absolute and normalized.
    login: str = field(repr=False)
    options: str = field(repr=False)

    @property
    def root(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def arrow_scheme(self) -> str:
        return _ARROW_SCHEMES.get(self.scheme, self.scheme)

    @property
    def has_options(self) -> bool:
        """Whether the URI configures its filesystem, which Hadoop does not support."""
        return bool(self.login or self.options)

    @property
    def is_hadoop_scheme(self) -> bool:
        """Whether the scheme implies that Hadoop's configuration has the address and the credentials."""
        return self.scheme in _HADOOP_SCHEMES

    @property
    def filesystem_uri(self) -> str:
        """The URI of the root directory, with the login and the options."""
        login, options = self.login and f"{self.login}@", self.options and f"?{self.options}"
        return f"{self.arrow_scheme}://{login}{self.authority}/{options}"

    def build_delta_options(self) -> dict[str, str]:
        """Return the `storage_options` with which deltalake reaches the same S3 endpoint as pyarrow."""
        if self.arrow_scheme != "s3":
            return {}
        options = dict(parse_qsl(self.options))
        delta_options = {"AWS_REGION": options["region"]} if "region" in options else {}
        if self.login:
            access_key, _, secret_key = map(unquote, self.login.partition(":"))
            delta_options |= {"AWS_ACCESS_KEY_ID": access_key, "AWS_SECRET_ACCESS_KEY": secret_key}
        if endpoint := (
            options.get("endpoint_override")
            or os.environ.get("AWS_ENDPOINT_URL_S3")
            or os.environ.get("AWS_ENDPOINT_URL")
        ):
            url = endpoint if "://" in endpoint else f"{options.get('scheme', 'https')}://{endpoint}"
            delta_options |= {"AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": str(url.startswith("http:")).lower()}
        return delta_options


def parse_arrow_uri(uri: str) -> ArrowUri | None:
    """Return the parts of `uri`, or None if it is not the URI of one of pyarrow's remote filesystems."""
    match = _URI.fullmatch(uri)
    if not match or match["scheme"].lower() not in _ARROW_SCHEMES or not uri.startswith(":/", match.end(1)):
        return None
    parts = match.groupdict("")
    path = posixpath.normpath("/" + parts["path"].lstrip("/"))
    return ArrowUri(parts["scheme"].lower(), parts["authority"], path, parts["login"], parts["options"])
