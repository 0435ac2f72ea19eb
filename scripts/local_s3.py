"""Runs a command beside a SeaweedFS on loopback, with the AWS_* variables set for it.

    scripts/local_s3.py WEED reprise bench remote MODEL --cache-remote s3://reprise

WEED is the program that scripts/weed.sh prints. The bucket is `reprise`, and goes with the store.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

BUCKET = "reprise"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def make_bucket(variables: dict[str, str], sample: Path) -> bool:
    """Returns whether the store then takes an object."""
    key = f"{variables['AWS_ACCESS_KEY_ID']}:{variables['AWS_SECRET_ACCESS_KEY']}"
    curl = ["curl", "-fs", "--noproxy", "*", "-m", "60", "--aws-sigv4", "aws:amz:us-east-1:s3"]
    curl += ["-u", key, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", "PUT"]
    url = f"{variables['AWS_ENDPOINT_URL']}/{BUCKET}"
    subprocess.run([*curl, url], capture_output=True)
    # A new store stalls for some 20 seconds in one of its first uploads, while it makes volumes.
    uploads = [*curl, "--fail-early", "-T", str(sample), f"{url}/ready[1-3]"]
    return subprocess.run(uploads, capture_output=True).returncode == 0


@contextmanager
def local_s3(weed: str, folder: Path) -> Iterator[dict[str, str]]:
    """Yields the variables for it."""
    key_id, secret = secrets.token_hex(8), secrets.token_hex(16)
    user = {"name": "own", "credentials": [{"accessKey": key_id, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    (folder / "sample").write_bytes(secrets.token_bytes(1 << 20))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [weed, "server", "-s3", "-dir=.", "-s3.config=s3.json", "-ip=127.0.0.1"]
    command += [
        "-ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        "-volume.max=64",
        "-master.volumeSizeLimitMB=1024",
    ]
    command += [
        "-master.telemetry=false",
    ]
    command += [f"-{name}={port}" for name, port in ports.items()]
    variables = {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": secret}
    variables |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "no_proxy": "127.0.0.1",
    }
    with (
        (folder / "weed.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log) as store,
    ):
        try:
            deadline = time.monotonic() + 120
            while not make_bucket(variables, folder / "sample"):
                with suppress(subprocess.TimeoutExpired):
                    store.wait(0.2)
                if store.returncode is not None or time.monotonic() > deadline:
                    raise RuntimeError((folder / "weed.log").read_text()[-2000:])
            yield variables
        finally:
            store.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, local_s3(sys.argv[1], Path(scratch)) as found:
        sys.exit(subprocess.run(sys.argv[2:], env=os.environ | found).returncode)
