"""
Finds the source file of code that is about to run, or is already running.

While a file is first looked at, garbage is not collected and the thread takes no signal. A Python
signal handler that runs just then, because another thread took the signal, is not measured.
"""

import errno
import os
from hashlib import sha256
from types import CodeType, FrameType, TracebackType

from shmprof.client.errors import record_loss
from shmprof.client.files import SourceFile
from shmprof.client.loading import is_stock, load_code, read_source_text
from shmprof.client.scope import Scope
from shmprof.protocol.outline import ANNOTATIONS

_MODULE = "<module>"


def _comes_from_signal_handler(traceback: TracebackType | None) -> bool:
    """Recognise a signal handler by its argument, which is the frame that it interrupted."""
    while traceback and traceback.tb_next:
        values = list(traceback.tb_next.tb_frame.f_locals.values())
        values += [item for value in values if type(value) is tuple for item in value]
        if any(value is traceback.tb_frame for value in values):
            return True
        traceback = traceback.tb_next
    return False


class FileTable:
    """
    Owns the measured source files, with every version seen of each. The C callbacks call it from
    any thread. It has no lock, which a fork could leave held, so two threads may repeat the same
    work with the same result.
    """

    def __init__(self, roots: tuple[str, ...] | None, branch: bool, counts: bool) -> None:
        self.scope = Scope(roots)
        self._branch = branch
        self._counts = counts
        self._versions: dict[str, dict[bytes, SourceFile]] = {}
        self._paths: dict[str, str] = {}
        self._seen_imports: set[str] = set()
        self._lost: set[str] = set()
        self.ignored: set[str] = set()
        self.opened: list[SourceFile] = []

    def admit(self, frame: FrameType) -> None:
        """Assign slots to the frame's code, if that is to be measured."""
        code = frame.f_code
        try:
            if code.co_name != ANNOTATIONS and (file := self._file_of(frame)):
                file.adopt(code)
        except Exception as error:
            self._fail(code.co_filename, error)

    def was_running(self, frame: FrameType) -> None:
        code = frame.f_code
        try:
            if file := self._file_of(frame):
                file.mark_running(code, frame.f_lasti)
        except Exception as error:
            self._fail(code.co_filename, error)

    def was_imported(self, filename: str, namespace: dict[str, object]) -> None:
        try:
            if path := self._path_of(filename, namespace):
                self._read(path, namespace).mark_imported()
        except Exception as error:
            self._fail(filename, error)

    def _path_of(self, filename: str, namespace: dict[str, object]) -> str | None:
        if path := self._paths.get(filename):
            return path
        path = self.scope.path_of(filename)
        # Templates are compiled under their own file's name. A script may have any name.
        is_main = namespace.get("__name__") in ("__main__", "__mp_main__")
        is_script = is_main and namespace.get("__file__") == filename
        if not is_script and not filename.endswith((".py", ".pyw")):
            path = None
        if path and not os.path.isfile(path) and not self._is_module(filename, namespace):
            return None  # the code was compiled under a name that is not a file
        if os.path.isabs(filename) and path:
            self._paths[filename] = path
        elif os.path.isabs(filename):
            self.ignored.add(filename)
        return path

    def _is_module(self, filename: str, namespace: dict[str, object]) -> bool:
        """Tell whether a missing file is a real module's: zipped, deleted, or only a .pyc."""
        name, loaded_from = os.path.basename(filename), str(namespace.get("__file__"))
        is_its_own = os.path.basename(loaded_from).removesuffix("c") == name
        return is_its_own and name.endswith(".py") and bool(namespace.get("__loader__"))

    def _file_of(self, frame: FrameType) -> SourceFile | None:
        code, namespace = frame.f_code, frame.f_globals
        if is_starting := code.co_name == _MODULE and not frame.f_lineno:
            self._paths.pop(code.co_filename, None)  # a link may lead to another release by now
        path = self._path_of(code.co_filename, namespace)
        if path is None:
            return None
        is_unchanged = is_stock(namespace.get("__loader__"))
        if is_starting:
            if path not in self._versions:
                self._seen_imports.add(path)
            caller = frame.f_back
            is_import = caller and caller.f_code.co_name == "_call_with_frames_removed"
            return self._read(path, namespace, code if is_import and is_unchanged else None)

        versions = list(self._versions.get(path, {}).values()) or [self._read(path, namespace)]
        for file in reversed(versions):
            if file.has(code):
                return file
        if not is_unchanged or path in self._seen_imports:  # a hook or a decorator has rewritten it
            return versions[-1]
        if path not in self._lost:
            versions[-1].mark_replaced()
        self._lose(path, errno.ESTALE, "it has changed since it was imported. Restart the program")
        return None

    def _read(
        self, path: str, namespace: dict[str, object], module: CodeType | None = None
    ) -> SourceFile:
        """Read the file as it is now. `module` is its compiled code, if the caller has that."""
        source_text = read_source_text(path, namespace)
        digest = sha256(source_text).digest()
        versions = self._versions.setdefault(path, {})
        is_new = digest not in versions
        file = versions.pop(digest, None) or SourceFile(
            path,
            self.scope.top_of(path),
            source_text,
            digest,
            module or load_code(path, source_text),
            self._branch,
            self._counts,
        )
        versions[digest] = file
        self.opened += [file] * is_new
        return file

    def _fail(self, filename: str, error: Exception) -> None:
        if isinstance(error, RecursionError) or _comes_from_signal_handler(error.__traceback__):
            raise error
        self.ignored.add(filename)
        if isinstance(error, OSError):
            self._lose(filename, error.errno or errno.EIO, f"{error.strerror}. Keep it readable")
        else:
            self._lose(filename, errno.ENOEXEC, repr(error))

    def _lose(self, path: str, code: int, reason: str) -> None:
        if path not in self._lost:
            self._lost.add(path)
            record_loss(code, f"cannot measure {path}: {reason}")
