"""Runs vllm-router on loopback, as docs/fleet.md says."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from scripts.local_s3 import free_ports
from tests.support.command import ROOT
from tests.support.server import Endpoint, Server, eventually

# For a replica whose events a router follows.
WITH_EVENTS = ("--served-model-name", "chat", "--kv-events", "tcp://127.0.0.1:*")


def is_up(endpoint: Endpoint) -> bool:
    with suppress(OSError), closing(endpoint.send("/health")) as connection:
        return connection.getresponse().status == 200
    return False


def events_address(replica: Server) -> str:
    return re.search(r"tcp://\S+", replica.await_log("tcp://"))[0]


def recipe(words: str) -> str:
    """The manual's command that has those words."""
    manual = (ROOT / "docs/fleet.md").read_text().replace("\\\n", "")
    return next(line for line in manual.splitlines() if re.match(f"vllm-router.*{words}", line))


@contextmanager
def running(command: str) -> Iterator[Endpoint]:
    port, metrics_port = free_ports(2)
    name, *options = shlex.split(command.replace("--port 8080", f"--port {port}"))
    words = [Path(sys.executable).with_name(name), *options, "--prometheus-port", str(metrics_port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: process.poll() is not None or is_up(Endpoint(port)))
            yield Endpoint(port)
        finally:
            process.kill()


def router_of(replicas: list[Server], policy: str = "kv_aware"):
    command = recipe("kv_aware").replace("kv_aware", policy)
    command = re.sub(r"--kv-event-source \S+|http://\w+:8000", "", command)
    command = command.replace(
        "--worker-urls", " ".join(["--worker-urls", *(it.url for it in replicas)])
    )
    if policy != "kv_aware":
        return running(re.sub(r"--kv-event-\S+ \S+", "", command))
    return running(
        command + "".join(f" --kv-event-source {it.url}={events_address(it)}" for it in replicas)
    )


def handover_router(prefill: Server, decode: Server):
    command = recipe("disaggregation").replace("http://first:8000", prefill.url)
    return running(command.replace("http://second:8000", decode.url))
