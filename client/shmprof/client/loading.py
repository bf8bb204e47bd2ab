"""Reads and compiles a source file without any effect that the measured program could see."""

import warnings
from importlib.machinery import SourceFileLoader
from types import CodeType

_NAME = "<shmprof>"


class _OwnName:
    """A filter's pattern, without the import of `re`. From Python 3.15 on, a string is none."""

    def match(self, name: str, start: int = 0) -> bool:
        return name == _NAME


_SILENCE = ("ignore", None, Warning, _OwnName(), 0)


def read_source_text(path: str, namespace: dict[str, object]) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except NotADirectoryError:  # it is in a zip file, whose loader knows it by another path
        if not hasattr(loader := namespace.get("__loader__"), "get_data"):
            raise
        return bytes(loader.get_data(str(namespace.get("__file__")).removesuffix("c")))


class _Loader(SourceFileLoader):
    """Uses a valid .pyc as an import would, but never writes one."""

    def __init__(self, path: str, source_text: bytes) -> None:
        super().__init__(_NAME, path)
        self._source_text = source_text

    def get_data(self, path: str) -> bytes:
        return self._source_text if path == self.path else super().get_data(path)

    def set_data(self, *arguments: object, **options: object) -> None:
        pass

    def source_to_code(self, *arguments: object, **options: object) -> CodeType:  # type: ignore[override]
        # catch_warnings would affect other threads, and make warnings repeat that were shown once.
        filters: list[object] = getattr(warnings, "_get_filters", lambda: warnings.filters)()  # type: ignore[assignment]
        filters.insert(0, _SILENCE)
        try:
            return compile(self._source_text, _NAME, "exec", dont_inherit=True)
        finally:
            if _SILENCE in filters:
                filters.remove(_SILENCE)


def load_code(path: str, source_text: bytes) -> CodeType:
    loader = _Loader(path, source_text)
    return (path.endswith(".py") and loader.get_code(_NAME)) or loader.source_to_code()


def is_stock(loader: object) -> bool:
    """Any other loader may have changed the code, as pytest's does."""
    return loader is None or type(loader) is SourceFileLoader
