"""One call of a tool by the go command, as toolexec.sh passes it on."""

import os
import sys

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.toolchain.execute import output_of


def _run(stamp: str, paths: str, command: list[str]) -> int:
    tool = os.path.basename(command[0])
    if command[1:] == ["-V=full"]:
        # Go's build cache knows a tool by this line, and must not mix our results with stock ones.
        status, line = output_of(command)
        print(f"{os.fsdecode(line).strip()}+shmprof.{stamp}")
        return status
    if tool == "cover":
        from shmprof.toolchain.go.cover import run_cover

        return run_cover(command, is_trimmed=paths == "trimmed")
    if tool == "compile":
        from shmprof.toolchain.go.runtime import compile_runtime

        return compile_runtime([word for word in command if word != f"-shmprof={stamp}"])
    from shmprof.toolchain.go.link import run_link

    return run_link(command)


if __name__ == "__main__":
    try:
        sys.exit(_run(sys.argv[1], sys.argv[2], sys.argv[3:]))
    except (ShmprofError, OSError) as error:
        sys.exit(f"shmprof: error: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(130)
