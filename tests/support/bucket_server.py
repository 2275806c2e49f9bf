"""A store in memory that speaks as much of S3's and GCS's XML protocol as our client uses."""

import os
import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape, unescape

from apache_beam.io.filesystems import FileSystems

from beam_ldp.storage import bucket_clients

KEY, SECRET, TOKEN = "loopback-key", "loopback-secret", "loopback-token"
_MODIFIED = "<LastModified>2020-01-01T00:00:00Z</LastModified>"


class BucketServer(ThreadingHTTPServer):
    """`objects` has each content by BUCKET/KEY. `before(method, name)` may give a status."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.lock = {}, threading.Lock()
        self.honours_conditions, self.key = True, KEY
        self.before = lambda method, name: None

    def names(self, prefix=""):
        return sorted(name.removeprefix(prefix) for name in self.objects if name.startswith(prefix))


@contextmanager
def serving(monkeypatch):
    with BucketServer() as server:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": server.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": TOKEN,
            "AWS_EC2_METADATA_DISABLED": "true",
            "STORAGE_EMULATOR_HOST": server.url,
        }.items():
            monkeypatch.setenv(name, value)
        FileSystems.set_options(None)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            bucket_clients._s3.cache_clear()
            bucket_clients._gcs.cache_clear()


def _version(content):
    return "0" if content is None else str(1 + zlib.crc32(content))


class _Handler(BaseHTTPRequestHandler):
    version = "1"
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def handle_any(self):
        path, _, query = self.path.partition("?")
        name, query = unquote(path).strip("/"), dict(parse_qsl(query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signer = self.headers.get("Authorization", "")
        is_known = f"Credential={self.server.key}/" in signer or signer == "Bearer emulator"
        if status := self.server.before(self.command, name) if is_known else 403:
            # S3 too quotes the request, with its key and token.
            text = f"<Error><Code>Refused</Code><Request>{self.headers}</Request></Error>"
            return self._answer(status, text.encode())
        with self.server.lock:
            answer = getattr(self, f"_{self.command.lower()}")(name, query, body)
        return self._answer(*answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    def _get(self, name, query, body):
        if "list-type" in query:
            return 200, self._listing(name, query.get("prefix", ""), "delimiter" in query)
        if (content := self.server.objects.get(name)) is None:
            return 404, b""
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            first, last = map(int, wanted.groups())
            return 206, content[first : last + 1], f"bytes {first}-{last}/{len(content)}"
        return 200, content

    _head = _get

    def _listing(self, bucket, prefix, shallow):
        entries = "".join(
            f"<Contents><Key>{escape(prefix + name)}</Key>{_MODIFIED}"
            f"<Size>{len(self.server.objects[f'{bucket}/{prefix}{name}'])}</Size></Contents>"
            for name in self.server.names(f"{bucket}/{prefix}")
            if not (shallow and "/" in name)
        )
        return f"<ListBucketResult>{entries}</ListBucketResult>".encode()

    def _put(self, name, query, body):
        objects, header = self.server.objects, self.headers.get
        source = header("x-amz-copy-source") or header("x-goog-copy-source")
        if source and (body := objects.get(unquote(source).lstrip("/"))) is None:
            return 404, b""
        wanted = header("If-Match", "").strip('"') or header("x-goog-if-generation-match")
        wanted = "0" if "*" in header("If-None-Match", "") else wanted
        if wanted and self.server.honours_conditions and wanted != _version(objects.get(name)):
            return 412, b""
        objects[name], self.version = body, _version(body)
        return 200, b""

    def _delete(self, name, query, body):
        self.server.objects.pop(name, None)
        return 204, b""

    def _post(self, bucket, query, body):
        keys = re.findall("<Key>(.*?)</Key>", body.decode())
        for key in keys:
            self.server.objects.pop(f"{bucket}/{unescape(key)}", None)
        deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
        return 200, f"<DeleteResult>{deleted}</DeleteResult>".encode()

    def _answer(self, status, content, part=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{self.version}"')
        self.send_header("x-goog-generation", self.version)
        self.send_header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
        if part:
            self.send_header("Content-Range", part)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)
