"""The release archive installs and serves with no checkout."""

import os
import subprocess
from contextlib import closing

from bench.calls import Client, route_call
from bench.host import ROOT, Host


def test_the_archive_unpacks_to_a_host_its_completions_and_a_sound_unit(binary, tmp_path):
    environment = {**os.environ, "FACTLINE_BIN": str(binary)}
    archive = subprocess.check_output([ROOT / "dist/archive", tmp_path], env=environment, text=True)
    prefix = tmp_path / "local"
    prefix.mkdir()
    unpack = ["tar", "-xzf", archive.strip(), "-C", prefix, "--strip-components=1"]
    subprocess.run(unpack, check=True)

    host = Host(prefix / "bin/factline", tmp_path / "home")
    with host.serving(), closing(Client(host)) as client:
        client.expect(route_call(host, "hello", {"name": "Ada"}), {})
        assert host.rows("facts", "--type", "Fact.Http.Replied")

    completions = prefix / "share/bash-completion/completions/factline"
    subprocess.run(["bash", "-ec", 'source "$0"; complete -p factline', completions], check=True)

    unit = prefix / "lib/systemd/system/factline.service"
    unit.write_text(unit.read_text().replace("/usr/local", str(prefix)))
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stderr
    assert "factline" not in verdict.stderr
    # The exposure runs from 0 to 100.
    exposure = ["systemd-analyze", "security", "--offline=true", "--threshold=20", unit]
    subprocess.run(exposure, check=True)
