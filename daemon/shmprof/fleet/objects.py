"""Reads and writes a store's objects through obstore."""

import contextlib
import itertools
import os
import re
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from obstore import exceptions
from obstore import store as stores

from shmprof.fleet.credentials import check_credentials
from shmprof.fleet.failures import HiccupError, check_settings, explain
from shmprof.fleet.place import Place
from shmprof.protocol.errors import MalformedError
from shmprof.system.output import replace_file, sync_directory

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

K = TypeVar("K")
T = TypeVar("T")

CONNECTIONS = 16

# A push retries by itself, where a signal can interrupt it, so it needs few retries here. A failed
# pull or compaction would have to start over, so it gets more.
_WRITERS_RETRIES: "RetryConfig" = {"max_retries": 4, "retry_timeout": timedelta(seconds=10)}
_READERS_RETRIES: "RetryConfig" = {"max_retries": 12, "retry_timeout": timedelta(seconds=30)}
_HICCUP_PAUSES = (0.1, 0.4, 1.6)
_PAGE = 1000
_BYTES_AHEAD = 32 << 20
_LARGEST_REQUEST = 32 << 20
_FRAGMENT = re.compile(r".+#\d+|\.shmprof-[0-9a-f]+")


class Listed(NamedTuple):
    key: str
    size: int
    written_at: float


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


S = TypeVar("S", bound=_Sized)


def in_parallel(job: Callable[[K], T], keys: Iterable[K]) -> list[T]:
    """Run a job for each key in a thread pool. A failure cancels the jobs not yet started."""
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(job, keys))


def read_ahead(read: Callable[[S], T], items: Iterable[S]) -> Iterator[tuple[S, Future[T]]]:
    """Yield the items in order, while a few of the next ones are being read."""
    ahead: deque[tuple[S, Future[T]]] = deque()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for item in items:
            ahead.append((item, pool.submit(read, item)))
            while len(ahead) > CONNECTIONS or sum(one.size for one, _ in ahead) > _BYTES_AHEAD:
                yield ahead.popleft()
        yield from ahead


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
        check_credentials(self.place)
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

    def _ask(self, doing: str, request: Callable[[], T]) -> T:
        for pause in _HICCUP_PAUSES:
            with contextlib.suppress(HiccupError), self._explained(doing):
                return request()
            time.sleep(pause)
        with self._explained(doing):
            return request()

    def _find(self, doing: str, request: Callable[[], T]) -> T | None:
        """None if there is no such object, or no such bucket."""

        def attempt() -> T | None:
            with contextlib.suppress(FileNotFoundError):
                return request()
            return None

        return self._ask(doing, attempt)

    def get(self, key: str) -> bytes | None:
        return self._find(f"read {key} in", lambda: bytes(self._store.get(key).bytes()))

    def get_range(self, key: str, start: int, size: int) -> bytes | None:
        return self._find(
            f"read {key} in", lambda: bytes(self._store.get_range(key, start=start, length=size))
        )

    def read(self, listed: Listed) -> bytes:
        """Raises MalformedError if it is gone."""
        if (data := self.get(listed.key)) is None:
            raise MalformedError("it has been deleted since it was listed")
        return data

    def size(self, key: str) -> int | None:
        return self._find(f"look for {key} in", lambda: self._store.head(key)["size"])

    def put(self, key: str, data: bytes) -> None:
        """Upload in one request, so that a crash leaves no multipart fragments behind."""

        def upload() -> None:
            self._store.put(key, data, use_multipart=False)
            self._make_durable(key)

        self._ask("write to", upload)

    def put_file(self, key: str, file: IO[bytes]) -> None:
        """A large file goes in parts, so that it need not fit in memory."""
        is_large = file.seek(0, os.SEEK_END) > _LARGEST_REQUEST

        def upload() -> None:
            file.seek(0)
            parts = iter(lambda: file.read(_LARGEST_REQUEST), b"")
            self._store.put(key, parts, chunk_size=_LARGEST_REQUEST, max_concurrency=2)
            self._make_durable(key)

        if is_large:
            self._ask("write to", upload)
        else:
            file.seek(0)
            self.put(key, file.read())

    def put_if_absent(self, key: str, data: bytes) -> bool:
        """False if the key is taken, which may be by this very call if a request was repeated."""

        def create() -> bool:
            try:
                if self.place.service == "directory":
                    return self._create_file(key, data)
                self._store.put(key, data, mode="create")
            except exceptions.AlreadyExistsError:
                # obstore says this of every 409, and S3 answers 409 to a race that nobody won yet.
                if self.size(key) is None:
                    raise
                return False
            return True

        return self._ask("write to", create)

    def _create_file(self, key: str, data: bytes) -> bool:
        """It is synced before it gets its name, since nobody could replace an empty one."""
        path = os.path.join(self.place.url, key)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(staged := f"{path}#{secrets.randbits(64)}", data)
        try:
            os.link(staged, path)
        except FileExistsError:
            return False
        finally:
            os.unlink(staged)
        self._make_durable(key)
        return True

    def delete(self, keys: Sequence[str]) -> None:
        """An object that is gone already is no failure."""

        def delete_some(some: Sequence[str]) -> bool:
            def request() -> bool:
                self._store.delete(list(some))
                return True

            return bool(self._find("delete from", request))

        for start in range(0, len(keys), _PAGE):
            if not delete_some(page := keys[start : start + _PAGE]):
                in_parallel(lambda key: delete_some([key]), page)

    def delete_fragments(self, prefix: str, before: float) -> None:
        """Delete the unfinished files, which no listing shows, of writers that were killed."""
        if self.place.service != "directory":
            return
        with self._explained("delete from"):
            for folder, _, names in os.walk(os.path.join(self.place.url, prefix)):
                for name in filter(_FRAGMENT.fullmatch, names):
                    with contextlib.suppress(FileNotFoundError):
                        if os.stat(path := os.path.join(folder, name)).st_mtime < before:
                            os.unlink(path)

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
            for one in itertools.chain.from_iterable(self._store.list(prefix, chunk_size=_PAGE)):
                yield Listed(one["path"], one["size"], one["last_modified"].timestamp())

    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly under a prefix."""
        with self._explained("list"):
            found = self._store.list_with_delimiter(prefix)
        return sorted(key.rpartition("/")[2] for key in found["common_prefixes"])

    def children(self, prefix: str) -> list[str]:
        """The names of the folders and objects directly under a prefix."""
        with self._explained("list"):
            found = self._store.list_with_delimiter(prefix)
        keys = [*found["common_prefixes"], *(one["path"] for one in found["objects"])]
        return sorted(key.rpartition("/")[2] for key in keys)
