"""An S3 store on loopback that misbehaves on demand."""

import contextlib
import random
import socket
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ["slow", "full", "gone", "503", "cut", "short", "stale", "altered", "missing"]
SECRETS = {
    "AWS_ACCESS_KEY_ID": "the-keys-id",
    "AWS_SECRET_ACCESS_KEY": "the-secret",
    "AWS_SESSION_TOKEN": "the-token",
}


class MockS3(ThreadingHTTPServer):
    address = "s3://bucket/prefix"
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects: dict[str, bytes] = {}
        self.requests: list[tuple[str, str]] = []
        # So great a share of the requests meets one of these faults.
        self.fault_share = 0.0
        self.kinds = FAULTS
        self.slow_seconds = 0.15
        self.faults: Counter[str] = Counter()
        self.random = random.Random(0)
        url = f"http://127.0.0.1:{self.server_port}"
        self.variables = SECRETS | {"AWS_ENDPOINT_URL": url, "no_proxy": "127.0.0.1"}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_) -> None:
        """A client that gives up is no error."""

    def draw_fault(self, method: str) -> str:
        harmless = {"HEAD": [*FAULTS[4:8], "full"], "GET": ["full"], "PUT": ["cut"]}[method]
        kinds = [kind for kind in self.kinds if kind not in harmless]
        if not kinds or self.random.random() >= self.fault_share:
            return ""
        kind = self.random.choice(kinds)
        self.faults[kind] += 1
        return kind

    def spoiled(self, body: bytes, fault: str) -> bytes:
        at = self.random.randrange(len(body) or 1)
        if fault == "altered":
            return body[:at] + bytes(byte ^ 1 for byte in body[at : at + 1]) + body[at + 1 :]
        if fault == "stale":
            alike = [other for other in list(self.objects.values()) if len(other) == len(body)]
            return self.random.choice(alike or [b""])
        return body[:at] if fault == "short" else body


class Handler(BaseHTTPRequestHandler):
    server: MockS3
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", sent: int | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])

    def refuse(self, status: int, code: str) -> None:
        """As Amazon's do, the answer repeats what was signed."""
        self.reply(
            status, f"<Error><Code>{code}</Code><Said>{self.headers}</Said></Error>".encode()
        )

    def hang_up(self) -> None:
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def serve(self) -> None:
        store = self.server
        size = int(self.headers.get("Content-Length", 0))
        given = self.rfile.read(size)
        store.requests.append((self.command, self.path))
        fault = store.draw_fault(self.command)
        if fault == "slow":
            time.sleep(store.slow_seconds)
        if fault == "gone" or len(given) < size:
            self.hang_up()
        elif fault in ("503", "full"):
            self.refuse(*{"503": (503, "SlowDown"), "full": (507, "StorageFull")}[fault])
        elif self.command == "PUT":
            if fault != "missing":
                store.objects[self.path] = store.spoiled(given, fault)
            self.reply(200)
        elif fault == "missing" or self.path not in store.objects:
            self.refuse(404, "NoSuchKey")
        else:
            body = store.spoiled(store.objects[self.path], fault)
            self.reply(200, body, len(body) // 2 if fault == "cut" else None)
            if fault == "cut":
                self.hang_up()

    do_GET = do_HEAD = do_PUT = serve
