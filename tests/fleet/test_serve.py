"""`shmprof serve`, asked through curl and scraped by Prometheus."""

import contextlib
import json
import os
import socket
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from shmprof.profile.snapshot_file import load
from shmprof.protocol.errors import ShmprofError
from shmprof.web.endpoint import read_token
from tests.support.client import RawClient
from tests.support.commands import NOBODY, error_of, run, shmprof
from tests.support.debian import files_of
from tests.support.fleet import Service, push
from tests.support.mounts import fill, small_disk
from tests.support.processes import calls_in, wait_until

TOKEN = "0123456789abcdef-token"
ODD = 'a"\\\n} 1\nshmprof_up{é'

COUNTING = """
import sys, shmprof.client as client
client.attach(name="app")
client.Counter("requests", labels={"route": sys.argv[1]}).inc(3)
client.Histogram("latency_seconds", buckets=[0.1, 1]).observe(0.5)
client.Counter("shmprof_losses").inc(9)
"""

# Twelve releases that end, and one that runs on.
RELEASES = """
import os, sys
socket = os.environ.pop("SHMPROF_SOCKET")
import shmprof.client as client
for release in range(1, 14):
    if release < 13 and os.fork():
        os.wait()
        continue
    labels = {sys.argv[1]: {"release": str(release)}}
    for number in range(9):
        client.Counter(f"requests{number}", labels=labels.get("counter", {})).inc()
    client.attach(socket, name="app", labels=labels.get("process", {}), source=[])
    if release < 13:
        os._exit(0)
print(release, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def serve(daemon):
    with contextlib.ExitStack() as stack:

        def serve(*options, listen="127.0.0.1:0", env=daemon.env, **more):
            command = ["serve", "--listen", listen, *options]
            service = stack.enter_context(Service(*command, ready="serving on", env=env, **more))
            service.url = service.ready.split()[-1]
            return service

        yield serve


def get(url, *options, **more):
    result = run("curl", "-s", "--noproxy", "*", "-w", "%{http_code}", *options, url, **more)
    return int(result.stdout[-3:]), result.stdout[:-3]


def scrape(service, query=""):
    status, text = get(f"{service.url}/metrics{query}")
    assert status == 200
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def credentials():
    Path("token").write_text(TOKEN + "\n")
    subject = ["-subj", "/CN=shmprof", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    run("openssl", "req", "-x509", *key, *subject, "-out", "cert.pem")
    return ["--token-file", "token", "--tls-cert", "cert.pem", "--tls-key", "key.pem"]


def fill_with_everything(daemon, start):
    start(env=daemon.env | {"SHMPROF_NAME": ODD}).do("work 7", "setup")
    run(sys.executable, "-c", COUNTING, ODD, env=daemon.env)
    with RawClient(daemon.socket) as client:
        client.attach()
    daemon.wait_for_folds(left=1)
    push(daemon)


def test_metrics_show_health_losses_named_counters_and_chosen_functions(daemon, start, serve):
    fill_with_everything(daemon, start)
    service = serve("--function", "hand*")
    samples = scrape(service)
    assert {key: value for key, value in samples.items() if "function_" in key[0]} == {
        ("shmprof_function_calls_total", "handler", ODD): 7
    }
    assert (samples["shmprof_up",], samples["shmprof_saving",]) == (1, 1)
    assert samples["shmprof_processes", ODD] == 1
    assert samples["shmprof_losses_total", "unfinished", "handmade"] == 1
    assert samples["requests_total", "app", ODD] == 3
    assert samples["latency_seconds_bucket", "1.0", "app"] == 1
    assert samples["shmprof_samples_left_out", "named"] == 1
    store = (os.path.abspath("store"), str(os.geteuid()))
    assert samples["shmprof_push_pending_deltas", *store] == 0
    assert ("shmprof_processes", ODD) not in scrape(service, "?name=app")

    daemon.stop()
    assert scrape(service) == {("shmprof_up",): 0}
    paths = ("healthz", "readyz", "v1/processes")
    assert [get(f"{service.url}/{path}")[0] for path in paths] == [200, 503, 503]
    daemon.start()
    assert [get(f"{service.url}/{path}")[0] for path in paths] == [200, 200, 200]
    assert scrape(service)["requests_total", "app", ODD] == 3
    assert service.stop() == 0


def test_past_the_limit_the_oldest_samples_stay_and_the_rest_are_counted(daemon, start, serve):
    service = serve("--function", "*", "--max-samples", 2)
    for name in "dcba":
        start(env=daemon.env | {"SHMPROF_NAME": name}).do("work 1")
    for route in "zyx":
        run(sys.executable, "-c", COUNTING, route, env=daemon.env)
    samples = scrape(service)
    assert [key[1] for key in samples if key[0] == "shmprof_processes"] == ["c", "d"]
    assert [key[2] for key in samples if key[0] == "requests_total"] == ["y", "z"]
    assert [key[2] for key in samples if "function_" in key[0]] == ["d", "d"]
    left_out = {key[1]: value for key, value in samples.items() if "left_out" in key[0]}
    functions = 4 * len(daemon.calls(name="a")) - 2
    assert left_out == {"processes": 2, "losses": 0, "functions": functions, "named": 1 + 5 + 1}


@pytest.mark.parametrize("labelled", ["process", pytest.param("counter", marks=pytest.mark.wide)])
def test_a_live_release_comes_before_those_that_have_ended(daemon, start, serve, labelled):
    server = start(sys.executable, "-c", RELEASES, labelled, env=daemon.env)
    assert server.answer() == 13
    samples = scrape(serve("--max-samples", 50))
    releases = [key[-1] for key in samples if key[0].startswith("requests")]
    assert (releases.count("13"), len(releases)) == (9, 50)
    assert samples["shmprof_samples_left_out", "named"] == 13 * 9 - 50


def test_it_is_not_ready_while_the_daemon_cannot_save(root, start_daemon, start, serve, here):
    with small_disk(here / "full" / "state", "1m") as disk:
        daemon = start_daemon("full")
        server, service = start(env=daemon.env).do("work 1"), serve(env=daemon.env)
        fill(disk / "filler")
        server.kill()
        wait_until(
            lambda: get(f"{service.url}/readyz") == (503, "the daemon cannot save its counts\n")
        )
        assert scrape(service)["shmprof_saving",] == 0
        (disk / "filler").unlink()
        wait_until(lambda: get(f"{service.url}/readyz")[0] == 200)


def test_processes_and_snapshots_by_selector_on_a_private_socket(daemon, start, serve):
    web = start(env=daemon.env | {"SHMPROF_NAME": "web", "SHMPROF_LABELS": "a=1,b=2"}).do("work 3")
    start(env=daemon.env).do("work 40")
    shmprof("window", "start", "w", env=daemon.env)
    web.do("work 500")
    serve(listen="./http").stop(9)
    service = serve(listen="./http")
    assert os.stat("http").st_mode & 0o777 == 0o600
    assert "Address already in use" in error_of("serve", "--listen", "./http")

    def ask(path, *options):
        return get(f"http://localhost/v1/{path}", "--unix-socket", "http", *options)

    listing = json.loads(ask("processes?label=a=1&label=b%3D2")[1])
    assert [process["pid"] for process in listing["processes"]] == [web.pid]
    for query, calls in [("", 543), ("name=web", 503), (f"pid={web.pid}", 503), ("window=w", 500)]:
        assert ask(f"snapshot?{query}", "-o", "saved")[0] == 200
        assert calls_in(load("saved"))["handler"] == calls
    for query, status, message in [
        ("nmae=web", 400, "no parameter nmae"),
        ("name=", 400, "one value"),
        ("name=a&name=b", 400, "one value"),
        ("label=a", 400, "not a label"),
        ("pid=x", 400, "process id"),
        ("pid=0", 400, "not a process id"),
        ("build=xyz", 400, "hex digits"),
        ("window=%FF", 404, "there is no window"),
    ]:
        found, body = ask(f"snapshot?{query}")
        assert (found, message in json.loads(body)["error"]) == (status, True)
    assert (ask("nothing")[0], ask("snapshot", "-X", "DELETE")[0]) == (404, 405)
    assert (service.stop(), os.path.exists("http")) == (0, False)


def test_without_a_token_other_users_and_other_names_get_no_profiles(root, serve):
    url = serve().url
    assert get(f"{url}/metrics", user=NOBODY)[0] == get(f"{url}/v1/processes")[0] == 200
    assert get(f"{url}/v1/snapshot", user=NOBODY)[0] == 403
    assert get(f"{url}/metrics", "-H", "Host: rebound.invalid")[0] == 403


def test_beyond_loopback_it_needs_a_token_and_tls(network):
    options = credentials()
    for given in ([], options[:2], options[2:]):
        refused = network.shmprof("serve", "--listen", "0.0.0.0:9477", *given, status=1)
        assert "other machines could reach 0.0.0.0:9477" in refused.stderr
    assert "cannot use cert.pem for TLS" in error_of("serve", "--tls-cert", "cert.pem")
    run("openssl", "pkey", "-in", "key.pem", "-aes128", "-passout", "pass:1234", "-out", "locked")
    assert "is encrypted" in error_of("serve", "--tls-cert", "cert.pem", "--tls-key", "locked")


def test_a_token_guards_all_but_the_health_checks_and_reaches_no_log(serve):
    service = serve(*credentials())

    def status(path, token=None):
        header = ["-H", f"Authorization: Bearer {token}"] if token else []
        return get(f"{service.url}/{path}", "--cacert", "cert.pem", *header)[0]

    for path in ("metrics", "v1/processes", "v1/snapshot"):
        tokens = (None, TOKEN[:-1], TOKEN + "é", TOKEN)
        assert [status(path, token) for token in tokens] == [401, 401, 401, 200]
    assert status("healthz") == status("readyz") == 200

    plain = serve("--token-file", "token")
    with socket.create_connection(("127.0.0.1", int(plain.url.rpartition(":")[2]))) as client:
        client.sendall(f"GET / HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\1\r\n\r\n".encode())
        assert b" 400 " in client.recv(100)
    assert (service.stop(), plain.stop()) == (0, 0)
    assert TOKEN not in "".join(service.log + plain.log)


def test_a_token_file_may_be_saved_by_any_editor(here):
    for encoding in ("ascii", "utf-8-sig", "utf-16"):
        for end in ("", "\n", "\r\n", " \r\n\r\n"):
            (here / "token").write_bytes((TOKEN + end).encode(encoding))
            assert read_token("token") == TOKEN
    for wrong in ("", "short", f"{TOKEN}\n{TOKEN}", f"Bearer {TOKEN}"):
        (here / "token").write_text(wrong)
        with pytest.raises(ShmprofError, match="must hold one word") as raised:
            read_token("token")
        assert TOKEN not in str(raised.value)


@pytest.mark.wide
def test_prometheus_scrapes_it_over_tls_and_promtool_has_no_complaint(
    daemon, start, build, serve, network
):
    fill_with_everything(daemon, start)
    server = start(build.driver(mode="--pgo"), env=daemon.env).do("work 2")
    options = [*credentials(), "--function", "handler"]
    serve(*options, listen="9477", prefix=network.prefix)
    architecture = run("dpkg", "--print-architecture").stdout.strip()
    programs = files_of("prometheus", architecture) / "usr/bin"
    curl = ["curl", "-sSf", "--cacert", "cert.pem", "-H", f"Authorization: Bearer {TOKEN}"]
    page = network.run(*curl, "https://127.0.0.1:9477/metrics").stdout
    assert page.count("# TYPE") == 14
    assert run(programs / "promtool", "check", "metrics", input=page).stderr == ""

    job = {"job_name": "shmprof", "scheme": "https", "scrape_interval": "3s"}
    job |= {"authorization": {"credentials_file": "token"}, "tls_config": {"ca_file": "cert.pem"}}
    job |= {"static_configs": [{"targets": ["127.0.0.1:9477"]}]}
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    options = ["--config.file=prometheus.yml", "--web.listen-address=127.0.0.1:9090"]
    network.start(programs / "prometheus", *options, "--storage.tsdb.path=data", "--log.level=warn")

    def stored(query):
        command = [programs / "promtool", "query", "instant", "-o", "json", "http://127.0.0.1:9090"]
        found = json.loads(network.run(*command, query, status=None).stdout or "[]")
        return [(one["metric"].get("process"), one["value"][1]) for one in found]

    def first_stored(query):
        """A scrape that is too slow leaves a gap until the next."""
        return wait_until(lambda: stored(query))

    assert first_stored("shmprof_function_calls_total") == [(ODD, "7")]
    assert first_stored("up == 1") == [(None, "1")]
    assert first_stored("requests_total") == [("app", "3")]
    assert first_stored("histogram_quantile(1, latency_seconds_bucket)") == [("app", "1")]
    server.do("work 40")
    wait_until(lambda: stored("shmprof_function_peak_total") == [("driver", "42")])
