"""
Explains a store's failures without revealing secrets.

A server's response can echo the request with its credentials, so only its status and error code are
passed on. In any other text, URLs are cut to their host and known secrets are masked.

The statuses 408, 429 and 5xx count as an unreachable store, and so do S3's RequestTimeout,
IncompleteBody, OperationAborted and ConditionalRequestConflict. All others are refusals, as are 501
and 505.
"""

import os
import re

from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError

_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_", "SERVICE_ACCOUNT", "IDENTITY_")
_SECRET_NAME = re.compile("KEY|SECRET|TOKEN|SAS|PASSWORD|HEADER")
_HEADER_NAME = re.compile("REGION|ACCOUNT_NAME")
_ENDPOINT = re.compile(
    r"https?://([!-~]*@)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?([/?][\w.~%/?&=+-]*)?",
    re.ASCII,
)
_KEYS = {
    "s3": "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION",
    "gcs": "GOOGLE_APPLICATION_CREDENTIALS",
    "azure": "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
    "directory": "the directory's permissions",
}
_PASSING_STATUSES = {408, 429, *range(500, 600)} - {501, 505}
# S3 and GCS give these with 400 or 409. Any other 409, such as Azure's for a blob that is archived
# or immutable, lasts until somebody acts.
_PASSING_CODES = {"RequestTimeout", "IncompleteBody"}
_PASSING_CODES |= {"OperationAborted", "ConditionalRequestConflict"}


class StoreError(ShmprofError):
    """A store has refused, and is likely to do so again."""


class UnreachableError(ShmprofError):
    """A store cannot answer now, and may do so later."""


class HiccupError(UnreachableError):
    """One request has failed in a way that obstore does not retry, and the next may well work."""


def _settings(named: re.Pattern[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_PREFIXES) and named.search(name) and value.strip()
    }


def check_settings(place: Place) -> None:
    """obstore panics on settings that no HTTP request can carry, such as a trailing newline."""
    for name, value in (_settings(_SECRET_NAME) | _settings(_HEADER_NAME)).items():
        if not value.isprintable() and not value.lstrip().startswith("{"):
            raise StoreError(f"${name} has a line end or a control character", "Remove that.")
    if place.endpoint:
        found = _ENDPOINT.fullmatch(place.endpoint)
        if not found or int(found["port"] or 0) > 65535:
            raise StoreError("the endpoint is not a URL", "Write it as https://HOST:PORT.")


def without_secrets(text: str) -> str:
    for secret in sorted(_settings(_SECRET_NAME).values(), key=len, reverse=True):
        text = text.replace(secret.strip(), "***")
    return re.sub(r"(\w+://)(?:\S*@)?([^\s/?#]*)\S*", r"\1\2", text)


def explain(place: Place, doing: str, error: BaseException) -> ShmprofError:
    """Raise the result `from None`, so that no traceback shows the original."""
    text, start = str(error), f"cannot {doing} {place}"
    check_keys = f"Check {_KEYS[place.service]}."
    if status := re.search(r"status code: (\d{3})|with status (\d{3})", text):
        number = int(status[1] or status[2])
        code = re.search(r"<Code>(\w{1,64})</Code>", text)
        cause = f"{start}: it answers {number}" + (f" {without_secrets(code[1])}" if code else "")
        if number in (400, 409) and code and code[1] in _PASSING_CODES:
            return HiccupError(cause, "Try again later.")
        if number in _PASSING_STATUSES:
            return UnreachableError(cause, "Try again later.")
        if number in (501, 505):
            needs = "Use a server that has conditional writes (If-None-Match), or upgrade this one."
            return StoreError(cause, needs)
        if number == 409:
            return StoreError(cause, "Check the bucket's state, and its locks and storage tiers.")
        if number == 404:
            return StoreError(cause, "Create the bucket, or correct its name.")
        rights = "deleting" if doing.startswith("delete") else "listing, reading and writing"
        return StoreError(cause, f"{check_keys} They must allow {rights}.")
    summary, _, details = text.partition("\n\nDebug source:")
    if place.service == "directory":
        found = re.search(r"([A-Z][a-z /]+) \(os error \d+\)", summary)
        reason = getattr(error, "strerror", None) or (found[1] if found else summary)
        checks = "the path" if "No such" in reason else "the path, its permissions and free space"
        return StoreError(f"{start}: {reason}", f"Check {checks}.")
    reasons = re.findall(r'message: "([^"]*)"|(InvalidCertificate|TimedOut)', details)
    reason = "".join(reasons[-1]) if reasons else summary.partition("\n")[0]
    cause = f"{start}: {without_secrets(reason)[:300]}"
    if re.search(r"(?i)HTTP error|sending request|timed ?out|body|connection", text):
        return UnreachableError(cause, f"Check the network and the endpoint. {check_keys}")
    return StoreError(cause, check_keys)
