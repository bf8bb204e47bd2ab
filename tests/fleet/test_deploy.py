"""The Kubernetes files and the agent's unit."""

import contextlib
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT, run, shmprof
from tests.support.fleet import Service, pulled
from tests.support.processes import calls_in
from tests.support.pypi import environment_with

FILES = ["daemonset.yaml", "sidecar.yaml"]
AS_JSON = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(open(sys.argv[1])))))"
VALIDATE = """
import json, sys, kubernetes_validate
for document in json.load(sys.stdin):
    kubernetes_validate.validate(document, kubernetes_validate.utils.latest_version(), strict=True)
"""


def python(script, *arguments, **options):
    env = environment_with("kubernetes-validate")
    return run(sys.executable, "-c", script, *arguments, env=env, **options)


def documents_in(file):
    return json.loads(python(AS_JSON, ROOT / "deploy/kubernetes" / file).stdout)


@pytest.mark.wide
@pytest.mark.parametrize("file", FILES)
def test_the_kubernetes_files_fit_the_schema(file):
    text = json.dumps(documents_in(file))
    python(VALIDATE, input=text)
    misspelled = python(VALIDATE, input=text.replace("volumeMounts", "volumeMount"), status=1)
    assert "volumeMount" in misspelled.stderr
    assert ("hostPath" in text) == (file == "daemonset.yaml")


class Container:
    """A container's command as a local process, with each volume in a directory of the test's."""

    def __init__(self, pod, spec, here):
        self.spec, self._mounts = spec, {}
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in spec["volumeMounts"]:
            host_path = volumes[mount["name"]].get("hostPath", {}).get("path", "")
            directory = here / (host_path.replace("/", "_") or mount["name"])
            directory.mkdir(exist_ok=True)
            self._mounts[mount["mountPath"]] = str(directory)
        image = re.search(r"SHMPROF_SOCKET=(\S+)", (ROOT / "deploy/Containerfile").read_text())
        env = {"SHMPROF_SOCKET": image[1], "STORE": str(here / "store")}
        env |= {one["name"]: one.get("value", "node") for one in spec.get("env", ())}
        self.env = {name: self.local(value) for name, value in env.items()}
        words = (re.sub(r"\$\((\w+)\)", lambda x: env[x[1]], word) for word in spec.get("args", ()))
        self.arguments = [self.local(word).replace("0.0.0.0", "127.0.0.1") for word in words]

    def local(self, text):
        """A path that no volume provides is a mistake."""
        mounts = r"/(run|etc|var/lib)/shmprof[\w-]*"
        return re.sub(mounts, lambda found: self._mounts[found[0]], text)


@pytest.mark.wide
@pytest.mark.parametrize("file", FILES)
def test_their_containers_work_together_and_push_when_the_pod_ends(file, here, start, network):
    documents = documents_in(file)
    pods = [one["spec"]["template"]["spec"] for one in documents if "spec" in one]
    containers = [
        Container(pod, spec, here)
        for pod in pods
        for spec in pod.get("initContainers", []) + pod["containers"]
    ]
    daemon, *agents, workload = containers
    (config,) = (one["data"]["shmprof.toml"] for one in documents if one["kind"] == "ConfigMap")
    Path("config/shmprof.toml").write_text(daemon.local(config))
    if Path("serve").exists():
        Path("serve/token").write_text(32 * "t")
        files = ["-keyout", "serve/tls.key", "-out", "serve/tls.crt"]
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=x", *files)

    signs = {"daemon": "listening on", "push": "nothing is new", "serve": "serving on https"}
    with contextlib.ExitStack() as stack:
        services = []
        for one in (daemon, *agents):
            options = {"ready": signs[one.spec["name"]], "prefix": network.prefix, "env": one.env}
            services.append(stack.enter_context(Service(*one.arguments, **options)))
        run(*daemon.spec["startupProbe"]["exec"]["command"], env=daemon.env)
        start(env=workload.env).do("work 12").kill()
        assert "can only attach" in shmprof("ps", env=workload.env, status=1).stderr
        assert {service.stop() for service in reversed(services)} == {0}
    snapshot = pulled()
    assert (str(snapshot.series[0].source), calls_in(snapshot)["handler"]) == (
        "web{release=1.0}",
        12,
    )


def test_the_units_command_pushes(daemon, build, here):
    unit = (ROOT / "deploy/systemd/shmprof-push.service").read_text()
    line = re.search(r"ExecStart=\S+ (.*)", unit)[1].replace("${STORE}", "store")
    line = line.replace("${EVERY}", re.search(r"EVERY=(\d+)", unit)[1])
    run(build.driver(), "work 3", env=daemon.env)
    words = shlex.split(line.replace("/run/shmprof/shmprof.sock", daemon.socket))
    with Service(*words, ready="pushed 1 series"):
        assert calls_in(pulled())["handler"] == 3
