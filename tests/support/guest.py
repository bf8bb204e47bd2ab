"""
A machine that boots the real systemd, under user-mode Linux.

It has no network device, and sees this machine's files read-only. Its /etc and /var are on a disk
of its own, which lasts from one boot to the next. This checkout is installed in /opt/shmprof.
"""

import compileall
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

from tests.support.commands import ROOT, run
from tests.support.debian import files_of_all

PARTS = Path(__file__).with_name("guest_parts")


class Guest:
    """Calling it runs a shell command as root. What is put in `directory`/share is in /srv."""

    def __init__(self, directory):
        self.directory, self.share = directory, directory / "share"
        self._kernel = files_of_all("user-mode-linux", ["user-mode-linux"]) / "usr/bin/linux.uml"
        self._process = None
        self.share.mkdir(parents=True)
        shutil.copytree(ROOT / "deploy", self.share / "deploy")
        self.first_files = directory / "first"  # the first boot copies them to the disk
        _make_first_files(self.first_files)
        _install(directory / "opt")
        source, self._preload = Path(__file__).with_name("whole_xstate.c"), directory / "xstate.so"
        run("cc", "-O2", "-shared", "-fPIC", "-Wl,-z,now", source, "-o", self._preload)
        run("/sbin/mkfs.ext4", "-q", directory / "disk", "256M")

    def boot(self):
        ours, theirs = socket.socketpair()
        line = f"fd:{theirs.fileno()}"
        options = ["mem=1G", "rootfstype=hostfs", "rootflags=/", "ro", "security=apparmor"]
        options += [f"ubd0={self.directory}/disk", f"uml_dir={self.directory}"]
        options += ["con=null", "con0=null,fd:1", "ssl=null", f"ssl0={line},{line}"]
        options += [
            f"init={PARTS}/init.sh",
            f"ON_HOST={self.directory}",
            f"PYTHON={sys.base_prefix}",
        ]
        options += [f"LIBRARIES={sysconfig.get_path('purelib')}", "quiet"]
        # Each system call is a switch between two processes, which is quickest on one core.
        with theirs, open(self.directory / "console", "ab") as console:
            self._process = subprocess.Popen(
                ["taskset", "-c", str(max(os.sched_getaffinity(0))), self._kernel, *options],
                env=os.environ | {"LD_PRELOAD": str(self._preload)},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        with ours:
            self._line = ours.makefile("rw")
        self._answer()
        return self

    def _answer(self):
        line = self._line.readline()
        assert line, (self.directory / "console").read_text(errors="replace")[-4000:]
        return json.loads(line)

    def _tell(self, command):
        print(json.dumps(command), file=self._line, flush=True)

    def __call__(self, command, status=0):
        """Returns what it printed. The exit status is checked unless `status` is None."""
        self._tell(command)
        ended, output = self._answer()
        assert status in (None, ended), f"{command}\n{output}{self('journalctl -n 60', None)}"
        return output.strip()

    def power_off(self):
        self._tell("sync && systemctl poweroff")
        assert self._process.wait() == 0
        self.close()

    def close(self):
        if self._process:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
            self._line.close()


def _make_first_files(top):
    """What the disk starts with. All that this machine's packages would start is masked."""
    units, generators = top / "etc/systemd/system", top / "etc/systemd/system-generators"
    for directory in (units / "multi-user.target.wants", generators, top / "var/log/journal"):
        directory.mkdir(parents=True)
    for name in ("ld.so.cache", "login.defs", "os-release"):
        shutil.copy(f"/etc/{name}", top / "etc")
    (top / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (top / "etc/group").write_text("root:x:0:\n")
    (top / "etc/machine-id").write_text(f"{uuid.uuid4().hex}\n")
    settings = "[Manager]\nDefaultEnvironment=LD_LIBRARY_PATH=/opt/python/lib\n"
    settings += "DefaultTimeoutStartSec=infinity\nDefaultTimeoutStopSec=infinity\n"  # a busy host
    (top / "etc/systemd/system.conf").write_text(settings)
    shutil.copy(PARTS / "agent.py", top / "etc")
    shutil.copy(PARTS / "agent.service", units)
    (units / "multi-user.target.wants/agent.service").symlink_to("../agent.service")
    (units / "default.target").symlink_to("/lib/systemd/system/multi-user.target")
    wanted = {path.name for path in Path("/lib/systemd/system").glob("*.wants/*")}
    for name in wanted - {name for name in wanted if name.startswith("systemd-journal")}:
        (units / name).symlink_to("/dev/null")
    for path in Path("/lib/systemd/system-generators").iterdir():
        (generators / path.name).symlink_to("/dev/null")


def _install(opt):
    """
    The units hide /root, /home and /tmp, where a checkout or a Python may be. So the guest gets a
    copy of shmprof, and mounts Python and the libraries beside it.
    """
    version = f"python{sysconfig.get_python_version()}"
    prefix, packages = opt / "shmprof", opt / "shmprof/lib" / version / "site-packages"
    for part in ("protocol", "client", "daemon"):
        shutil.copytree(ROOT / part / "shmprof", packages / "shmprof", dirs_exist_ok=True)
    for directory in (opt / "python", opt / "libraries", prefix / "bin"):
        directory.mkdir()
    (prefix / "pyvenv.cfg").write_text("home = /opt/python/bin\n")
    (packages / "libraries.pth").write_text("/opt/libraries\n")
    (prefix / "bin/python").symlink_to(f"/opt/python/bin/{version}")
    main = "from shmprof.cli.main import main\nraise SystemExit(main())\n"
    (prefix / "bin/shmprof").write_text(f"#!/opt/shmprof/bin/python\n{main}")
    (prefix / "bin/shmprof").chmod(0o755)
    # The guest cannot write bytecode, and would compile everything at every start.
    compileall.compile_dir(packages, quiet=1)
    modules = "import shmprof.daemon.service, shmprof.cli.show, shmprof.fleet.agent"
    run(sys.executable, "-c", modules, env={"PYTHONDONTWRITEBYTECODE": ""})
