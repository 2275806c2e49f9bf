"""A collector on loopback, in a thread or as a process, and devices that send to it."""

import http.client
import json
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from beam_ldp_pipelines.collector import server
from beam_ldp_pipelines.jobs.serve import ServeJob, build

from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import wire


def messages_of(spec, values, at=None):
    reports = replace(spec.randomise(values), times=at)
    return wire.as_messages(spec, wire.encode_records(spec, reports, Entropy()))


class Connection:
    def __init__(self, port):
        self.port = port

    def open(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def ask(self, method, path, body=None, headers=None):
        with self.open() as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.content = response.read()
        return response

    def get(self, path):
        return self.ask("GET", path).content

    def post(self, body, query=""):
        response = self.ask("POST", f"/reports{query}", body)
        return response.status, json.loads(response.content)

    def counters(self):
        """Those that are not zero, by their label."""
        lines = [line for line in self.get("/metrics").decode().splitlines() if "_total{" in line]
        return {line.split('"')[1]: n for line in lines if (n := float(line.split()[1]))}


@contextmanager
def serving(*arguments, **options):
    app = build(ServeJob(*arguments, **options))
    with server.listen("127.0.0.1", 0) as listener:
        running, port = server.server_for(app), listener.getsockname()[1]
        thread = threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        try:
            yield Connection(port)
        finally:
            running.should_exit = True
            thread.join()


@contextmanager
def serving_process(arguments):
    """Gives the process, whose `port` is listening."""
    words = [sys.executable, "-m", "beam_ldp_pipelines", "serve", "--port=0", *arguments.split()]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.port = int(process.stdout.readline().split()[2].rpartition(":")[2])
            yield process
        finally:
            process.kill()


class Devices:
    """Threads that each send new reports, and repeat a body until it is acknowledged."""

    def __init__(self, spec):
        self.port, self.acknowledged, self.statuses = None, [], set()
        self._spec, self._is_stopping = spec, False
        sizes = [1, 1, 1, 1, 1, 3, 50, 400]
        self._threads = [threading.Thread(target=self._send, args=[n], daemon=True) for n in sizes]

    def start(self, port):
        is_first, self.port = self.port is None, port
        for thread in self._threads if is_first else ():
            thread.start()

    def await_more(self, count):
        goal, deadline = len(self.acknowledged) + count, time.monotonic() + 120
        while len(self.acknowledged) < goal:
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def stop(self):
        self._is_stopping = True
        for thread in self._threads:
            thread.join(120)
            assert not thread.is_alive()

    def _send(self, size):
        while not self._is_stopping:
            messages = messages_of(self._spec, ["a"] * size, [int(time.time())] * size)
            while not self._is_taken(b"".join(messages)):
                time.sleep(0.02)
            self.acknowledged += messages

    def _is_taken(self, body):
        with suppress(OSError, http.client.HTTPException):
            if port := self.port:
                status, _ = Connection(port).post(body)
                self.statuses.add(status)
                return status == 200
        return False
