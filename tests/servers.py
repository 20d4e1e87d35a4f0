"""Real servers on loopback: S3 behind a proxy that counts and throttles, PostgreSQL, and MLflow."""

import contextlib
import glob
import http.client
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
import psutil
import pytest
from moto.server import ThreadedMotoServer
from support import free_port, wait_for

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


class S3(ThreadingHTTPServer):
    """The proxy. `client` goes past it."""

    request_queue_size = 128

    def __init__(self, moto_port):
        super().__init__(("127.0.0.1", 0), _PassOn)
        self.moto_port = moto_port
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{moto_port}")
        self.answered = []  # (method, path, bytes sent)
        self.throttled = 0
        self.denies = lambda method, path: False
        self._triggers, self._throttled_until = [], 0

    def throttle_at(self, *requests):
        """From the first request with each method and part of a path, answer only SlowDown for 2 s."""
        self._triggers += requests

    def throttles(self, method, path):
        for trigger in [(verb, part) for verb, part in self._triggers if verb == method and part in path]:
            with contextlib.suppress(ValueError):  # another thread was first
                self._triggers.remove(trigger)
                self._throttled_until, self.throttled = time.monotonic() + 2, self.throttled + 1
        return time.monotonic() < self._throttled_until

    def upload(self, folder):
        for file in filter(Path.is_file, folder.rglob("*")):
            self.client.upload_file(str(file), "videos", str(file.relative_to(folder.parent)))


class _PassOn(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def pass_on(self):
        body = self.read_body()
        if self.server.throttles(self.command, self.path):
            return self.answer(503, SLOW_DOWN)
        if self.server.denies(self.command, self.path):
            return self.answer(403, DENIED)
        headers = {k: v for k, v in self.headers.items() if k.lower() not in ("expect", "transfer-encoding")}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.moto_port)) as moto:
            moto.request(self.command, self.path, body, headers)
            reply = moto.getresponse()
            content = reply.read()
        self.server.answered.append((self.command, self.path, len(content)))
        self.answer(reply.status, content, reply.getheaders())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = pass_on

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self, status, content, headers=()):
        passed = {k.lower(): v for k, v in headers if k.lower() not in ("connection", "transfer-encoding")}
        self.send_response_only(status)
        for name, value in ({"content-length": len(content)} | passed).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


@contextlib.contextmanager
def s3_server(monkeypatch):
    """An S3 server that has the bucket `videos`, and to which the environment points."""
    for name, value in {
        "DEFAULT_REGION": "us-east-1",
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    for name in ("AWS_ENDPOINT_URL_S3", "MLFLOW_S3_ENDPOINT_URL", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    moto = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    moto.start()
    with S3(port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        proxy.client.create_bucket(Bucket="videos")
        yield proxy
        proxy.shutdown()
    moto.stop()


@contextlib.contextmanager
def serving(command, port, **options):
    process = psutil.Popen([*map(str, command)], **options)

    def listens():
        assert process.poll() is None, f"{command} ended"
        return any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections())

    try:
        wait_for(listens)
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


def mlflow_server(folder, port, *options):
    private = [sys.executable, "-m", "ray_paprika.runtime.private"]
    address = ["--host", "127.0.0.1", "--port", port, "--workers", 1]
    return serving([*private, sys.executable, "-m", "mlflow", "server", *address, *options], port, cwd=folder)


@contextlib.contextmanager
def postgres_server():
    """The URI of an empty database, with a password."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("needs PostgreSQL's server, such as Debian's package postgresql")
    programs, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        Path(folder, "password").write_text("s3cret")
        login = ["--username=me", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([initdb, "-D", "data", "--no-sync", "-E", "UTF8", *login], check=True, **options)
        command = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]
        with serving(command, port, **options) as server:
            ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql+psycopg://me:s3cret@127.0.0.1:{port}/postgres"
            server.terminate()  # a killed one leaves shared memory behind
            psutil.wait_procs([server], timeout=5)
