"""Real S3 servers on loopback, and a proxy that delays requests and drops connections."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections import deque
from contextlib import contextmanager

from tests.support.needs import lack
from tests.support.processes import HANG

KEY, SECRET = "tester", "a-secret-key"

_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (\S+) HTTP/1\.1\r\n")


@contextmanager
def s3_server(program, folder):
    """Yields the port. MinIO obeys a put's condition, and rclone ignores it."""
    if not shutil.which(program):
        lack("s3", f"the S3 server {program}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "bucket").mkdir(parents=True, exist_ok=True)
    address, environment = f"127.0.0.1:{port}", dict(os.environ)
    if program == "minio":
        command = [
            "minio",
            "server",
            folder,
            "--address",
            address,
            "--certs-dir",
            folder / ".certs",
        ]
        environment |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    else:
        command = ["rclone", "serve", "s3", folder, f"--addr={address}"]
        command += [f"--auth-key={KEY},{SECRET}", f"--config={os.devnull}"]
    silent = subprocess.DEVNULL
    server = subprocess.Popen(command, env=environment, stdout=silent, stderr=silent)
    try:
        deadline = time.monotonic() + HANG
        while not _is_ready(address):
            assert server.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield port
    finally:
        server.kill()
        server.wait()


def _is_ready(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"http://{address}/bucket").close()
    except urllib.error.HTTPError as refusal:
        return refusal.code < 500
    except OSError:
        return False
    return True


def options_for(port, secret=SECRET):
    """With a key and a region, botocore asks no metadata service for them."""
    return {
        "key": KEY,
        "secret": secret,
        "endpoint_url": f"http://127.0.0.1:{port}",
        "client_kwargs": {"region_name": "us-east-1"},
        "config_kwargs": {"retries": {"max_attempts": 1}},
    }


class Proxy:
    """Stands before a server, and notes each request as its method and its path.

    `fate(method, path)` may return what to lose: the "request", the "answer", or its "end".
    """

    def __init__(self, server_port, delay=0.0):
        self.server_port, self.delay = server_port, delay
        self.requests, self.fate = [], lambda method, path: None

    def __enter__(self):
        self.loop, self.connections = asyncio.new_event_loop(), set()
        listening = self.loop.create_server(lambda: _Client(self), "127.0.0.1", 0, backlog=512)
        self._server = self.loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self.loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self._server.close()
        for connection in list(self.connections):
            connection.drop()
        self.loop.run_until_complete(asyncio.sleep(0))
        self.loop.close()


class _Client(asyncio.Protocol):
    def __init__(self, proxy):
        self.proxy, self.upstream, self.waiting, self.losing = proxy, None, deque(), None

    def connection_made(self, transport):
        self.transport = transport
        self.proxy.connections.add(self)
        transport.pause_reading()
        self.connecting = self.proxy.loop.create_task(self.connect())

    async def connect(self):
        address = "127.0.0.1", self.proxy.server_port
        self.upstream, _ = await self.proxy.loop.create_connection(lambda: _Server(self), *address)
        self.transport.resume_reading()

    def data_received(self, data):
        if line := _REQUEST_LINE.match(data):
            self.proxy.requests.append(request := (line[1].decode(), line[2].decode()))
            self.losing = self.proxy.fate(*request)
        if self.losing == "request":
            return self.drop()
        self.waiting.append(data)
        self.proxy.loop.call_later(self.proxy.delay, self.pass_on)

    def pass_on(self):
        if not self.upstream.is_closing():
            self.upstream.write(self.waiting.popleft())

    def answer(self, data):
        if self.losing is None or data.startswith(b"HTTP/1.1 100"):
            return self.transport.write(data)
        if self.losing == "end":
            self.transport.write(data[:-1])
        self.drop()

    def connection_lost(self, error):
        self.drop()

    def drop(self):
        self.proxy.connections.discard(self)
        self.connecting.cancel()
        for transport in filter(None, (self.transport, self.upstream)):
            transport.close()


class _Server(asyncio.Protocol):
    def __init__(self, client):
        self.data_received, self.connection_lost = client.answer, client.connection_lost
