"""The entry points, and the one place where an error becomes a message and an exit status."""

import gc
import os
import sys
from errno import ENOMEM

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.toolchain.execute import restore_locale

TYPE_CHECKING = False  # importing typing would slow every compile down
if TYPE_CHECKING:
    from collections.abc import Callable

_SERVICES = ("daemon", "top", "serve", "push")  # these run until they are stopped


def say(kind: str, message: object) -> None:
    print(f"shmprof: {kind}: {printable(str(message))}", file=sys.stderr, flush=True)


def _remedy(code: int | None, usual: str) -> str:
    from shmprof.system.limits import limits_behind

    return f"Raise {limits}." if (limits := limits_behind(code)) else f"{usual}."


def _guarded(action: "Callable[[], int]") -> int:
    try:
        restore_locale()
        return action()
    except ShmprofError as error:
        say("error", error)
    except MemoryError:
        say("error", f"out of memory. {_remedy(ENOMEM, 'Select less with --name or --build')}")
    except OSError as error:
        usual = "Check the path, its permissions and the free space"
        say("error", f"{error}. {_remedy(error.errno, usual)}")
    except KeyboardInterrupt:
        return 130
    return 1


def _dispatch() -> int:
    # The wrappers run once for every compile, and must not pay for click.
    name, arguments = sys.argv[1] if len(sys.argv) > 1 else "", sys.argv[2:]
    if name in ("cc", "cargo"):
        from shmprof.toolchain.flags import Options

        options = Options(arguments)
        first = options.rest[0] if options.rest else "-h"
        if name == "cc" and not first.startswith("-"):
            from shmprof.toolchain.cc import run_compiler

            return run_compiler(options)
        if name == "cargo" and first not in ("-h", "--help", *Options.ALL):
            from shmprof.toolchain.cargo import run_cargo

            return run_cargo(options)
    if name == "go":
        from shmprof.toolchain.go.command import VERBS, run_go

        if arguments and arguments[0] in VERBS:
            return run_go(arguments)

    if name not in ("run", "window"):  # which would pass it on
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy starts threads that we never use

    if name not in ("pull", "compact", *_SERVICES):
        gc.disable()  # neither imports nor a short command leave cycles that are worth looking for

    from shmprof.cli.group import cli

    if sys.stderr and sys.stderr.isatty() and name not in _SERVICES:
        from shmprof.cli.progress import with_bar
        from shmprof.system import progress

        progress.listeners.append(with_bar)

    try:
        cli(prog_name="shmprof")
    finally:
        gc.freeze()  # nor at exit
    return 0


def main() -> int:
    return _guarded(_dispatch)


def rustc_main() -> int:
    from shmprof.toolchain.cargo import run_rustc

    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        say("error", "cargo calls shmprof-rustc. Type `shmprof cargo --coverage build`.")
        return 2
    return _guarded(lambda: run_rustc(sys.argv[1:]))
