"""A real S3 server: SeaweedFS, inside a `Network`."""

import json
import sys

from tests.support.conda import programs_of
from tests.support.processes import wait_until

ENDPOINT = "http://127.0.0.1:8333"
KEY_ID, SECRET = "AKIDSHMPROFTESTS", "secret/of+the0shmprof1tests"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
KEYS |= {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": ENDPOINT}
BUCKET = "profiles"

_UPLOAD = """
import concurrent.futures, pathlib, sys
from obstore.store import from_url
store, top = from_url(sys.argv[2], client_options={"allow_http": True}), pathlib.Path(sys.argv[1])
def put(path):
    store.put(str(path.relative_to(top)), path.read_bytes())
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    list(pool.map(put, filter(pathlib.Path.is_file, top.rglob("*"))))
"""


def upload(network, directory, url):
    network.run(sys.executable, "-c", _UPLOAD, directory, url, env=KEYS)


class S3:
    """It can be killed and started again."""

    def __init__(self, network, directory):
        self.network = network
        self._directory = directory
        directory.mkdir()
        user = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}]}
        user["actions"] = ["Admin", "Read", "List", "Write"]
        (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
        self.start()
        self._wait_for("PUT", "")
        self._wait_for("PUT", "probe", "--data", "x")

    def start(self):
        where = self._directory
        options = [f"-dir={where}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none"]
        options += ["-s3", f"-s3.config={where}/s3.json", "-master.telemetry=false"]
        options += [f"-{part}.localSocket={where}/{part}.sock" for part in ("s3", "filer")]
        options += ["-volume.max=100", "-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=0"]
        with open(where / "log", "a") as log:
            weed = programs_of("seaweedfs") / "weed"
            self._process = self.network.start(
                weed, "server", *options, stdout=log, stderr=log, cwd=where
            )

    def kill(self):
        self._process.kill()
        self._process.wait()

    def wait_until_readable(self):
        self._wait_for("GET", "probe")

    def request(self, method, key, *options, **more):
        """Through curl, which shares no code with the product."""
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}"]
        signed += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        url = f"{ENDPOINT}/{BUCKET}/{key}".rstrip("/")
        return self.network.run("curl", "-sSf", *signed, "-X", method, *options, url, **more)

    def _wait_for(self, *request):
        def has_worked():
            assert self._process.poll() is None, (self._directory / "log").read_text()[-3000:]
            retrying = ["--retry", "1", "--retry-connrefused"]
            return self.request(*request, *retrying, status=None).returncode == 0

        wait_until(has_worked)
