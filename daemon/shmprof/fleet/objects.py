"""Reads and writes a store's objects through obstore."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from obstore import exceptions
from obstore import store as stores

from shmprof.fleet.failures import check_settings, explain
from shmprof.fleet.place import Place
from shmprof.system.output import sync_directory

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

T = TypeVar("T")

CONNECTIONS = 16

# A push retries by itself, where a signal can interrupt it, so it needs few retries here. A failed
# pull would have to start over, so it gets more.
_WRITERS_RETRIES: "RetryConfig" = {"max_retries": 4, "retry_timeout": timedelta(seconds=10)}
_READERS_RETRIES: "RetryConfig" = {"max_retries": 12, "retry_timeout": timedelta(seconds=30)}
_PAGE = 1000


class Listed(NamedTuple):
    key: str
    size: int


def in_parallel(job: Callable[[str], T], keys: Iterable[str]) -> list[T]:
    """Run a job for each key in a thread pool. A failure cancels the jobs not yet started."""
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(job, keys))


class Objects:
    """Owns the obstore client. Any thread may use it. Raises StoreError or UnreachableError."""

    def __init__(self, place: Place, writing: bool) -> None:
        self.place = place
        opener = self._directory if place.service == "directory" else self._cloud
        with self._explained("open"):
            self._store = opener(writing)

    def _directory(self, writing: bool) -> "stores.ObjectStore":
        if writing:  # it may hold every user's profiles, so keep it private
            os.makedirs(self.place.url, mode=0o700, exist_ok=True)
        os.close(os.open(self.place.url, os.O_RDONLY | os.O_DIRECTORY))
        return stores.LocalStore(self.place.url)

    def _cloud(self, writing: bool) -> "stores.ObjectStore":
        check_settings(self.place)
        options: ClientConfig = {"timeout": timedelta(minutes=2)}
        if endpoint := self.place.endpoint:
            options["allow_http"] = endpoint.startswith("http://")
        retries = _WRITERS_RETRIES if writing else _READERS_RETRIES
        return stores.from_url(self.place.url, client_options=options, retry_config=retries)

    @contextlib.contextmanager
    def _explained(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, OSError, ValueError) as error:
            raise explain(self.place, doing, error) from None

    def get(self, key: str) -> bytes | None:
        """None if there is no such object, or no such bucket."""
        with self._explained(f"read {key} in"), contextlib.suppress(FileNotFoundError):
            return bytes(self._store.get(key).bytes())
        return None

    def size(self, key: str) -> int | None:
        with self._explained(f"look for {key} in"), contextlib.suppress(FileNotFoundError):
            return self._store.head(key)["size"]
        return None

    def put(self, key: str, data: bytes) -> None:
        """Upload in one request, so that a crash leaves no multipart fragments behind."""
        with self._explained("write to"):
            self._store.put(key, data, use_multipart=False)
            self._make_durable(key)

    def put_if_absent(self, key: str, data: bytes) -> None:
        with self._explained("write to"), contextlib.suppress(exceptions.AlreadyExistsError):
            self._store.put(key, data, mode="create")
            self._make_durable(key)

    def _make_durable(self, key: str) -> None:
        """obstore renames a file into place without syncing it or its directories."""
        if self.place.service == "directory":
            with open(os.path.join(self.place.url, key), "rb") as file:
                os.fsync(file.fileno())
            while key:
                key = os.path.dirname(key)
                sync_directory(os.path.join(self.place.url, key))

    def under(self, prefix: str) -> Iterator[Listed]:
        """List the objects under a prefix in any order, fetching one page at a time."""
        with self._explained("list"):
            for page in self._store.list(prefix, chunk_size=_PAGE):
                yield from (Listed(one["path"], one["size"]) for one in page)

    def children(self, prefix: str) -> list[str]:
        """The names of the folders and objects directly under a prefix."""
        with self._explained("list"):
            found = self._store.list_with_delimiter(prefix)
        keys = [*found["common_prefixes"], *(one["path"] for one in found["objects"])]
        return sorted(key.rpartition("/")[2] for key in keys)
