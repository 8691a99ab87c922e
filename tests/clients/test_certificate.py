"""Other TLS libraries accept `edge.pem` when it is pinned, and not otherwise."""

import json
import ssl
import subprocess
from http.client import HTTPSConnection

import pytest

from bench.host import PATIENCE_S

NODE = """
const [url, pin] = process.argv.slice(1);
const options = pin ? { ca: require("fs").readFileSync(pin) } : {};
require("https").get(url, options, (answer) => answer.pipe(process.stdout));
"""
COMMANDS = {
    "curl": lambda url, pin: ["curl", "--noproxy", "*", url, *(["--cacert", pin] if pin else [])],
    "node": lambda url, pin: ["node", "-e", NODE, url, *([pin] if pin else [])],
}


@pytest.fixture(scope="module")
def host(new_host):
    with new_host("", []).serving() as host:
        yield host


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_python_in_strict_mode(host, name, version):
    pinned = ssl.create_default_context(cafile=host.home / "edge.pem")
    pinned.verify_flags = ssl.VERIFY_X509_STRICT
    pinned.maximum_version = version
    port = int(host.edge.rpartition(":")[2])
    connection = HTTPSConnection(name, port, context=pinned, timeout=PATIENCE_S)
    connection.request("GET", "/healthz")
    assert json.load(connection.getresponse()) == {"status": "ok"}
    connection.close()


@pytest.mark.parametrize("client", COMMANDS)
def test_a_client_connects_only_with_the_pin(host, client):
    def get(pin):
        command = COMMANDS[client](f"{host.edge}/healthz", pin)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)

    pinned, unpinned = get(host.home / "edge.pem"), get(None)
    assert pinned.stdout == '{"status":"ok"}', pinned.stderr
    assert unpinned.returncode != 0
    assert "certificate" in unpinned.stderr
