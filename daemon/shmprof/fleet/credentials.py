"""Refuses the ways of signing in that obstore lacks, before it falls back on another identity."""

import json
import os

from shmprof.fleet.failures import StoreError
from shmprof.fleet.place import Place

# With any of these set, no profile or file is needed.
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE")
_GOOGLE_KEYS = ["SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH"]
_GOOGLE_KEYS += ["GOOGLE_SERVICE_ACCOUNT_KEY"]
_GOOGLE_FILE = "~/.config/gcloud/application_default_credentials.json"
_UNREAD_TYPES = (
    "external_account",
    "external_account_authorized_user",
    "impersonated_service_account",
)


def check_credentials(place: Place) -> None:
    if place.service == "s3" and not any(map(os.environ.get, _AWS_KEYS)):
        for name in filter(os.environ.get, ("AWS_PROFILE", "AWS_DEFAULT_PROFILE")):
            raise StoreError(
                f"${name} is set, and shmprof does not read AWS profiles",
                'Put its keys in the environment with `eval "$(aws configure export-credentials '
                f"--format env)\"`, or unset {name} to use the machine's identity.",
            )
    if place.service == "gcs" and not any(map(os.environ.get, _GOOGLE_KEYS)):
        path = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or os.path.expanduser(_GOOGLE_FILE)
        if (kind := _type_of(path)) in _UNREAD_TYPES:
            raise StoreError(
                f"{path} has credentials of the type {kind}, which shmprof does not read",
                "Set GOOGLE_APPLICATION_CREDENTIALS to a service account's key, or run on Google "
                "Cloud with no such file, to use the machine's identity.",
            )


def _type_of(path: str) -> object:
    """obstore says what is wrong with a file that cannot be read. A pipe is left to it, too."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            content = json.load(file)
    except (OSError, ValueError, RecursionError):
        return None
    return content.get("type") if isinstance(content, dict) else None
