"""Stores that refuse or stay away, played by a small server that repeats all that it is sent."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from shmprof.fleet.agent import pauses
from tests.support.fleet import Service, read_until
from tests.support.s3 import KEY_ID, KEYS, SECRET

ECHO = """
import http.server, sys
statuses = sys.argv[1].split()  # the last one stays
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = f"<Error><Code>{sys.argv[2]}</Code><Request>{self.path}{self.headers}</Request>"
        self.send_response(int(statuses.pop(0) if statuses[1:] else statuses[0]))
        self.end_headers()
        self.wfile.write(body.encode())
server = http.server.HTTPServer(("127.0.0.1", 8333), Handler)
print("listening", file=sys.stderr)
server.serve_forever()
"""
TOKEN = "session-token-of-the-tests"
SETTINGS = {
    "s3": KEYS | {"AWS_SESSION_TOKEN": TOKEN},
    "az": {
        "AZURE_STORAGE_ACCOUNT_NAME": "account",
        "AZURE_STORAGE_SAS_KEY": f"sv=1&sig={TOKEN}",
        "AZURE_STORAGE_ENDPOINT": "http://127.0.0.1:8333",
    },
}


def answer_with(network, status, code):
    server = network.start(sys.executable, "-c", ECHO, status, code, stderr=subprocess.PIPE)
    read_until(server, "listening")
    return server


def assert_no_secret_in(text):
    assert [secret for secret in (KEY_ID, SECRET, TOKEN, "hunter2") if secret in text] == []


@pytest.mark.breadth
@pytest.mark.parametrize(
    ("scheme", "status", "code", "remedy"),
    [
        ("s3", 403, "SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY"),
        ("s3", 404, "NoSuchBucket", "Create the bucket"),
        ("s3", 501, "NotImplemented", "conditional writes"),
        ("az", 409, "BlobArchived", "storage tiers"),
        ("az", 403, "AuthenticationFailed", "AZURE_STORAGE_ACCOUNT_KEY"),
    ],
)
def test_a_refusal_ends_an_agent_with_its_code_and_no_secret(
    daemon, network, scheme, status, code, remedy
):
    answer_with(network, status, code)
    command = ["push", "--to", f"{scheme}://bucket/x", "--every", 60]
    (line,) = network.shmprof(
        *command, env=daemon.env | SETTINGS[scheme], status=1
    ).stderr.splitlines()
    assert f"it answers {status} {code}" in line and remedy in line
    assert_no_secret_in(line)


def test_an_agent_waits_out_an_outage_and_fails_if_its_last_push_does(daemon, network):
    env = daemon.env | SETTINGS["s3"] | {"AWS_ENDPOINT_URL": "http://user:hunter2@127.0.0.1:8333"}
    command = ["push", "--to", "s3://bucket", "--every", 3600, "--patience", 0]
    with Service(*command, ready="Connection refused", prefix=network.prefix, env=env) as agent:
        answer_with(network, 503, "SlowDown")
        agent.wait_for("503 SlowDown")
        assert agent.stop() == 1
    assert "The daemon keeps the counts" in agent.log[-1]
    assert_no_secret_in("".join(agent.log))


@pytest.mark.parametrize(("status", "code"), [(400, "RequestTimeout"), (409, "OperationAborted")])
@pytest.mark.wide
def test_an_agent_outlasts_what_s3_says_to_try_again(daemon, network, status, code):
    answer_with(network, status, code)
    command, env = ["push", "--to", "s3://bucket", "--every", 3600], daemon.env | KEYS
    with Service(*command, ready=f"{status} {code}", prefix=network.prefix, env=env) as agent:
        assert "Trying again in" in agent.ready


@pytest.mark.parametrize(("statuses", "code"), [(5 * "503 ", "Last"), ("400 ", "RequestTimeout")])
def test_a_pull_asks_again_while_the_store_is_busy(network, statuses, code):
    answer_with(network, statuses + "403", code)
    failed = network.shmprof("pull", "--from", "s3://bucket", "-o", "out", env=KEYS, status=1)
    assert "it answers 403" in failed.stderr


def test_pauses_double_up_to_five_minutes():
    taken = list(itertools.islice(pauses(), 30))
    assert taken[0] <= 0.5 and taken[:10] == sorted(taken[:10])
    assert all(150 <= pause <= 300 for pause in taken[10:])


@pytest.mark.breadth
@pytest.mark.parametrize(
    ("url", "changes", "message"),
    [
        ("s3://b", {"AWS_SESSION_TOKEN": f"{TOKEN}\n"}, "$AWS_SESSION_TOKEN has a line end"),
        ("s3://b", {"AWS_ENDPOINT_URL": "127.0.0.1:8333"}, "the endpoint is not a URL"),
        ("s3://b", {"AWS_ENDPOINT_URL": "http://127.0.0.1:8333\r"}, "the endpoint is not a URL"),
        ("s3://b", {"AWS_ENDPOINT_URL": "http://127.0.0.1:PORT"}, "the endpoint is not a URL"),
        ("s3://b", {"AWS_REGION": "us-east-1\r"}, "$AWS_REGION has a line end"),
        ("s3://b", {"AWS_PROFILE": "prod", "AWS_ACCESS_KEY_ID": ""}, "does not read AWS profiles"),
        ("gs://b", {"GOOGLE_APPLICATION_CREDENTIALS": "federated"}, "type external_account"),
        ("gs://b", {"GOOGLE_SERVICE_ACCOUNT_KEY": f'{{"private_key": "{TOKEN}"}}'}, "GOOGLE_"),
    ],
)
def test_settings_that_cannot_work_are_one_clear_line(network, url, changes, message):
    Path("federated").write_text(f'{{"type": "external_account", "client_secret": "{TOKEN}"}}')
    failed = network.shmprof("pull", "--from", url, "-o", "out", env=KEYS | changes, status=1)
    (line,) = failed.stderr.splitlines()
    assert message in line
    assert_no_secret_in(line)
