"""The Containerfile's user, directories and command, with no container engine."""

import json
import os
import re
from pathlib import Path

from tests.support.commands import NOBODY, ROOT, run
from tests.support.processes import Daemon

TEXT = (ROOT / "deploy/Containerfile").read_text()


def test_the_images_user_can_listen_in_a_new_volume_for_the_attach_socket(root, here, build):
    def local(text):
        return re.sub(r"/(run|var/lib)/shmprof", rf"{here}\g<0>", text)

    for line in re.findall(r"install -d [^\\\n]*", TEXT):
        run(*local(line).replace("-o shmprof", f"-o {NOBODY}").split())
    command = json.loads(local(re.search(r"(?m)^CMD (.*)", TEXT)[1]))
    attach = Path(command[command.index("--attach-socket") + 1])
    # As an engine does for a volume: a directory that the image lacks is made, and is root's.
    attach.parent.mkdir(exist_ok=True)

    # The right to read lets it reach a checkout and a Python in root's home.
    prefix = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    prefix += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    daemon = Daemon(here / "daemon", prefix=prefix)
    daemon.socket = local(re.search(r"SHMPROF_SOCKET=(\S+)", TEXT)[1])
    daemon.arguments = [*command, "--socket", daemon.socket]
    daemon.arguments += ["--state-dir", local("/var/lib/shmprof")]
    with daemon:
        run(build.driver(), "work 3", env={"SHMPROF_SOCKET": attach})
        assert (daemon.calls()["handler"], os.stat(attach).st_uid) == (3, NOBODY)
