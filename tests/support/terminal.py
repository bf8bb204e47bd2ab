"""A real terminal: a tmux server of the test's own."""

import shlex

from tests.support.commands import run
from tests.support.processes import wait_until


class Terminal:
    """It stays after its command has ended, and then says with what status."""

    def __init__(self, directory, *command, env=None, size=(100, 24)):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", directory / "tmux"]
        script = f'{shlex.join(map(str, command))}; echo "ended with $?"; stty -a; exec cat'
        width, height = size
        env = {"LANG": "C.UTF-8", "NO_COLOR": "", "COLUMNS": "", "LINES": ""} | (env or {})
        run(
            *self._tmux, "new-session", "-d", "-x", width, "-y", height, "sh", "-c", script, env=env
        )

    def __call__(self, *command):
        return run(*self._tmux, *command).stdout

    def wait_for(self, text, with_colours=False):
        """Returns the screen that has it."""
        command = ["capture-pane", "-p", *["-e"] * with_colours]
        try:
            return wait_until(lambda: text in (screen := self(*command)) and screen)
        except BaseException:
            print(self(*command))
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("kill-server")
