"""Where a store is, as the user wrote it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from shmprof.protocol.errors import ShmprofError

_SERVICES = {"s3": "s3", "s3a": "s3", "gs": "gcs"}
_SERVICES |= dict.fromkeys(("az", "azure", "abfs", "abfss"), "azure")
_ENDPOINTS = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "azure": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
_FORMS = "Give a directory, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX."


@dataclass(frozen=True)
class Place:
    """`service` is directory, s3, gcs or azure. `url` can be a path, and holds no secret."""

    service: str
    url: str

    @classmethod
    def parse(cls, text: str) -> "Place":
        """An error never repeats the text, which may hold a secret."""
        if not text or not text.isprintable():
            raise ShmprofError("the store's URL is empty or not printable text", _FORMS)
        found = re.match(r"\s*([a-zA-Z][a-zA-Z0-9+]*):(/?)", text)
        scheme = found[1].lower() if found else ""
        if not found or not (found[2] or scheme in _SERVICES):
            return cls._directory(text)
        if scheme != "file" and scheme not in _SERVICES:
            raise ShmprofError(f"there are no stores of the kind {scheme}://", _FORMS)
        try:
            parts = urlsplit(text.strip())
        except ValueError:
            raise ShmprofError("the store's URL is not a URL", _FORMS) from None
        if scheme == "file":
            if parts.netloc not in ("", "localhost") or not parts.path:
                raise ShmprofError("a file:// URL has three slashes", _FORMS)
            return cls._directory(unquote(parts.path, errors="surrogateescape"))
        bucket = r"[\w.-]+(@[\w.-]+)?" if scheme.startswith("abfs") else r"[\w.-]+"
        if parts.query or parts.fragment or not re.fullmatch(bucket, parts.netloc):
            raise ShmprofError(
                "the store's URL must have a bucket, and no password, port or query",
                "Keys and the endpoint come from the environment: see docs/fleet.md.",
            )
        path = re.sub("/+", "/", parts.path).rstrip("/")
        return cls(_SERVICES[scheme], f"{scheme}://{parts.netloc}{path}")

    @classmethod
    def _directory(cls, path: str) -> "Place":
        try:
            return cls("directory", os.path.abspath(path).encode().decode())
        except UnicodeError:
            raise ShmprofError("the store's full path is not UTF-8", "Choose another.") from None

    @property
    def endpoint(self) -> str | None:
        """The endpoint that the environment sets instead of the cloud's default, if any."""
        return next(filter(None, map(os.environ.get, _ENDPOINTS.get(self.service, ()))), None)

    def __str__(self) -> str:
        return self.url
