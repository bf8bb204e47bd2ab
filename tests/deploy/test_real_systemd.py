"""The manual's steps, under the real systemd. The tests share one guest."""

import contextlib
import json
import shlex
import shutil

import pytest

from tests.support.debian import files_of_all
from tests.support.guest import Guest
from tests.support.guides import blocks

pytestmark = [pytest.mark.wide, pytest.mark.xdist_group("guest"), pytest.mark.timeout(900)]

CONFIG = "/etc/shmprof/shmprof.toml"
TYPO = f"printf '[retention]\\nagee = 1\\n' >{CONFIG}"

# The daemon may not look into another user's process, so only systemd can hand its region back.
UNIT = """
[Unit]
Description=A driver that reads a FIFO

[Service]
DynamicUser=yes
Environment=SHMPROF_NAME=%N SHMPROF_TIMEOUT=250
ExecStart=/bin/sh -c 'exec /srv/driver <>/run/%N.in 1<>/run/%N.out'
ExecStop=+/srv/last-work %N
TimeoutStopSec=infinity
"""
# It counts as late as it can: after the agent and the daemon have ended, unless they wait for it.
LAST_WORK = """#!/bin/sh
for unit in shmprof-push.service shmprof.service; do
    systemctl show -p After $1 | grep -qw $unit ||
        while systemctl is-active $unit | grep -qx 'active\\|deactivating'; do sleep 1; done
done
echo work 1000 >/run/$1.in
read answer </run/$1.out
"""


def step_of_the_manual(word):
    (block,) = [one for one in blocks("docs/daemon.md", "sh") if word in one]
    return "\n".join(line for line in block.splitlines() if "pip install" not in line)


class Service:
    """The driver as a service. `calls` is the tally of the work that it has confirmed."""

    def __init__(self, guest, name, with_drop_in=True):
        self._guest, self.name, self.calls = guest, name, 0
        unit = UNIT
        if not with_drop_in:
            unit += "Environment=SHMPROF_SOCKET=/run/shmprof/attach/shmprof.sock\n"
        guest(f"echo {shlex.quote(unit)} >/etc/systemd/system/{name}.service")
        guest(f"mkfifo -m 666 /run/{name}.in /run/{name}.out")
        if with_drop_in:
            guest(step_of_the_manual("profiled.conf").replace("web.service", f"{name}.service"))
        else:
            guest(f"systemctl start {name}")

    def work(self, calls, children=0):
        command = f"children {children} work {calls}" if children else f"work {calls}"
        assert (
            self._guest(f"echo {command} >/run/{self.name}.in; head -1 /run/{self.name}.out") == "0"
        )
        self.calls += calls * (children or 1)


def read(guest, file=""):
    """The calls of each name, and the kinds of its losses."""
    shown = json.loads(guest(f"shmprof show --json --function handler {file}"))
    return {
        one["name"]: (
            one["functions"][0]["count"],
            [loss["kind"] for loss in shown["losses"] if loss["name"] == one["name"]],
        )
        for one in shown["series"]
    }


def shown_by_systemd(name):
    return f"systemctl show --value -p {name} shmprof"


def wait_for(guest, condition):
    guest(f"until {condition}; do sleep 1; done")


@pytest.fixture(scope="module")
def machine(shared_directory, build):
    with contextlib.closing(Guest(shared_directory / "guest")) as guest:
        shutil.copy(build.driver(), guest.share)
        (guest.share / "last-work").write_text(LAST_WORK)
        (guest.share / "last-work").chmod(0o755)
        # A slow guest would not reach the usual limit, which is five starts in ten seconds.
        with open(guest.first_files / "etc/systemd/system.conf", "a") as file:
            file.write("DefaultStartLimitIntervalSec=1h\nDefaultStartLimitBurst=2\n")
        guest.boot()(step_of_the_manual("useradd"))
        yield guest


@pytest.fixture
def guest(machine):
    yield machine
    machine(f"cp deploy/shmprof.toml {CONFIG}")


def test_a_restart_and_a_kill_lose_no_count(guest):
    service = Service(guest, "restarted")
    service.work(1)
    guest(step_of_the_manual("--check --config"))
    service.work(20)
    service.work(300, children=3)
    for signal in ("KILL", "TERM"):
        guest("shmprof ps")  # so that the signal does not meet a region on its way to systemd
        pid = guest(shown_by_systemd("MainPID"))
        guest(f"kill -{signal} {pid}; while [ -e /proc/{pid} ]; do sleep 0.1; done")
        service.work(4000)
        service.work(50000, children=2)
        wait_for(guest, "systemctl is-active shmprof")
    assert read(guest)["restarted"] == (service.calls, [])


def test_a_restart_with_a_bad_config_fails_and_loses_no_count(guest):
    service = Service(guest, "mistyped")
    service.work(1)
    guest(TYPO)
    assert "did you mean retention.age" in guest(step_of_the_manual("--check --config"), status=1)
    assert "failed" in guest("systemctl restart shmprof", status=1)
    service.work(20)
    variables = "SHMPROF_SOCKET=/run/shmprof/shmprof.sock SHMPROF_TIMEOUT=250 SHMPROF_NAME=brief"
    guest(f"{variables} ./driver 'work 7'")
    assert "did you mean retention.age" in guest(shown_by_systemd("StatusText"))
    counts = read(guest)
    assert (counts["mistyped"], counts["brief"]) == ((service.calls, []), (7, []))


def test_a_daemon_that_cannot_start_for_a_while_loses_no_count(guest):
    service = Service(guest, "abandoned")
    service.work(1)
    guest("mount --bind /bin/false /opt/shmprof/bin/shmprof")
    try:
        guest("systemctl restart shmprof", status=1)
        wait_for(
            guest, f"[ $({shown_by_systemd('NRestarts')}) -gt 2 ] || systemctl is-failed shmprof"
        )
        service.work(20)
        guest("systemctl kill -s KILL abandoned")
    finally:
        guest("umount /opt/shmprof/bin/shmprof")
    guest("systemctl reset-failed; systemctl start shmprof")
    assert read(guest)["abandoned"] == (service.calls, [])


def test_the_manuals_apparmor_rules_let_a_program_attach_and_fork(guest):
    shutil.copytree(files_of_all("apparmor", ["apparmor"]), guest.share / "apparmor", symlinks=True)
    (rules,) = blocks("docs/sandboxes.md", "apparmor")
    own = "/srv/driver mr, /etc/ld.so.cache r, /{usr/,}lib{,64}/** mr,"
    profiles = f"abi <abi/3.0>,\nprofile denied {{ {own} }}\nprofile allowed {{ {own} {rules} }}"
    load = "apparmor/sbin/apparmor_parser --config-file /etc/none -K -b apparmor/etc/apparmor.d"
    guest(f"touch /etc/none; echo {shlex.quote(profiles)} | {load}")
    variables = "SHMPROF_SOCKET=/run/shmprof/attach/shmprof.sock SHMPROF_TIMEOUT=250"
    for name in ("denied", "allowed"):
        confined = f"SHMPROF_NAME={name} apparmor/usr/bin/aa-exec -p {name}"
        guest(f"{variables} {confined} ./driver 'children 2 work 4' 2>&1 | cat")
    counts = read(guest)
    assert (counts["allowed"], "denied" in counts) == ((8, []), False)


def test_a_shutdown_saves_and_pushes_the_last_counts_even_with_a_bad_config(guest):
    guest(f"printf '[access]\\nadmin_group = \"shmprof\"\\n' >{CONFIG}; systemctl restart shmprof")
    guest("echo STORE=/var/lib/store >/etc/shmprof/push.env")
    drop_in = "/etc/systemd/system/shmprof-push.service.d/store.conf"
    guest(f"printf '[Service]\\nStateDirectory=store\\n' | install -D /dev/stdin {drop_in}")
    guest("systemctl daemon-reload; systemctl start shmprof-push")
    ordered, unordered = Service(guest, "ordered"), Service(guest, "unordered", with_drop_in=False)
    ordered.work(1)
    unordered.work(1)
    wait_for(guest, "journalctl -u shmprof-push | grep -q 'pushed\\|nothing is new'")
    guest(TYPO)
    guest.power_off()

    guest.boot()
    wait_for(guest, "systemctl is-active shmprof")
    assert guest(shown_by_systemd("NRestarts")) == "0"
    counts = read(guest)
    assert (counts["ordered"], counts["unordered"]) == ((1001, []), (1, ["unrecovered"]))
    guest("shmprof pull --from /var/lib/store --name ordered -o /tmp/pulled")
    assert read(guest, "/tmp/pulled") == {"ordered": (1001, [])}
