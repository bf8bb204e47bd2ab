"""
The text that the other process runs, with a call of `main` added. Nothing imports this module.

It runs in the midst of the program's own work, perhaps in several threads at once. Python prints
whatever it raises, and then carries on. So it must raise nothing, and above all it must not swallow
what a signal handler raises, such as KeyboardInterrupt.
"""

import _signal  # type: ignore[import-not-found]  # gevent patches `signal`
import _thread
import os
import sys

# Makes the client importable, without exposing the other packages of shmprof's environment.
_LEND = """
import sys
try:
    import shmprof.client
except ModuleNotFoundError:
    package = sys.modules["shmprof"] = type(sys)("shmprof")
    package.__path__ = list(path)
    package.__spec__ = type(sys.__spec__)("shmprof", None)
    package.__spec__.submodule_search_locations = package.__path__
    import shmprof.client
"""


def main(
    pid: int, answers: str, request: "dict[str, list[str]]", options: "dict[str, object]"
) -> list[int]:
    """Returns the signals to raise again once the script has ended."""
    if os.getpid() != pid:  # a fork has copied the request
        return []
    is_main = _thread.get_native_id() == pid
    handled = {one for one in range(1, _signal.NSIG) if callable(_signal.getsignal(one))}
    held, again = set[int](), []
    try:
        if is_main:
            held = handled - _signal.pthread_sigmask(_signal.SIG_BLOCK, handled)
        _answer(answers, request, options)
    except BaseException as error:
        again += _signals_behind(error, handled)
    for number in held & _signal.sigpending():
        again += [number] * bool(_signal.sigtimedwait([number], 0))
    if held:
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, held)
    return again


def _signals_behind(error: BaseException | None, handled: set[int]) -> list[int]:
    """Another thread can take a signal, and its handler then runs here, with our frame."""
    while error:
        if isinstance(error, KeyboardInterrupt) and _signal.SIGINT in handled:
            return [_signal.SIGINT]
        step = error.__traceback__
        while step and step.tb_next:
            values = list(step.tb_next.tb_frame.f_locals.values())
            values += [item for value in values if type(value) is tuple for item in value]
            if any(value is step.tb_frame for value in values):
                return [one for one in values if isinstance(one, int) and one in handled][:1]
            step = step.tb_next
        error = error.__cause__
    return []


def _answer(answers: str, request: "dict[str, list[str]]", options: "dict[str, object]") -> None:
    """Each thread adds a `+` to the file. The first one attaches, and adds a line on the result."""
    with open(answers, "a+b", 0) as file:
        file.write(b"+")
        if file.tell() > 1:
            _wait_for_answer(file.fileno())
            return
        try:
            outcome = _attach(request, options)
        except BaseException as error:
            text = str(error) if hasattr(error, "remedy") else repr(error)
            file.write(b"!" + " ".join(text.split()).encode(errors="backslashreplace") + b"\n")
            raise
        file.write(outcome + b"\n")


def _wait_for_answer(fd: int) -> None:
    """
    A thread that went on could fork, and leave its child with half an import. But it may also hold
    a lock that the import needs, so it waits no more than two seconds.
    """
    for _ in range(400):
        if b"\n" in os.pread(fd, 1 << 20, 0):
            return
        _signal.sigtimedwait([], 0.005)  # gevent patches every other way to sleep


def _attach(request: "dict[str, list[str]]", options: "dict[str, object]") -> bytes:
    """Returns `=`, or `~` if the client came from the copy, which will soon be gone."""
    installed = request["installed"]
    is_readable = all(os.access(one, os.R_OK | os.X_OK, effective_ids=True) for one in installed)
    path = installed if installed and is_readable else request["copy"]
    try:
        exec(_LEND, {"path": path})
        package = sys.modules["shmprof"]
        if list(package.__path__) == installed:
            _lend_to_children(installed)
        sources = request["sources"] or list(filter(_is_found, request["if_found"])) or None
        package.client.attach(source=sources, **options)
    finally:
        has_copy = _forget(request["copy"])
    return b"~" if has_copy else b"="


def _is_found(source: str) -> bool:
    from importlib.util import find_spec

    if os.path.isabs(source):
        return os.path.exists(source)
    top = source.partition(".")[0]
    return top in sys.modules or find_spec(top) is not None


def _forget(copy: list[str]) -> bool:
    """Anybody could later make a directory of that name, so no import may look there again."""
    if list(getattr(sys.modules.get("shmprof"), "__path__", ())) != copy:
        return False
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "shmprof" and hasattr(module, "__path__"):
            module.__path__ = []
    return True


def _lend_to_children(path: list[str]) -> None:
    """The client attaches multiprocessing's new interpreters by an item that follows this one."""
    from multiprocessing import spawn

    class Loan:
        def __reduce__(self) -> tuple[object, ...]:
            guarded = "try:\n exec(text, {'path': path})\nexcept Exception:\n pass"
            return exec, (guarded, {"text": _LEND, "path": path})

    stock = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {"shmprof_package": Loan(), **stock(name)}
