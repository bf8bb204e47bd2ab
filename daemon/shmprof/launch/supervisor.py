"""Runs a command as a child, forwards signals to it, and exits as it did."""

import os
import resource
import signal
from collections.abc import Callable, Sequence

from shmprof.launch.command import RESTORED_SIGNALS, CannotRunError

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGALRM}
_PASSED_ON |= {signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGABRT}
_WATCHED = _PASSED_ON | {signal.SIGCHLD}
_SI_KERNEL = 0x80


class Supervisor:
    """Owns the process's signal mask. Create it on the main thread before any other starts."""

    def __init__(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)

    def run(
        self, command: Sequence[str], environment: dict[str, str], started: Callable[[], None]
    ) -> int:
        """
        Return the command's exit status, or the negated number of the signal that ended it.
        `started` is called after the spawn, so the command does not inherit what it changes.
        """
        try:
            pid = os.posix_spawnp(
                command[0],
                list(command),
                environment,
                setsigmask=self._mask,
                setsigdef=RESTORED_SIGNALS,
            )
        except OSError as error:
            raise CannotRunError(command[0], error) from error
        started()
        while True:
            received = signal.sigwaitinfo(_WATCHED)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            # The terminal sends keyboard signals to the whole process group, so do not repeat them.
            from_keyboard = received.si_code == _SI_KERNEL and received.si_signo != signal.SIGHUP
            if received.si_signo in _PASSED_ON and not from_keyboard:
                os.kill(pid, received.si_signo)

    def end_as(self, status: int) -> int:
        """Die of the signal that the command died of. Otherwise return the status to exit with."""
        if status >= 0:
            return status
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
        return 128 - status
