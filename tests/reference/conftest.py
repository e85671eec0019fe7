"""A package index on loopback, with tiny packages under well-known names, and their upload days."""

import functools
import http.server
import io
import json
import os
import threading
import zipfile

import pytest

#: Each release: its day, and what it needs.
RELEASES = {
    ("tensorflow", "1.15.0"): ("2019-10-16", ["numpy>=1.16"]),
    ("tensorflow", "1.15.5"): ("2021-01-05", ["numpy>=1.16"]),
    ("tensorflow", "2.3.0"): ("2020-07-27", []),
    ("setuptools", "41.0.0"): ("2019-04-05", []),
    ("numpy", "1.12.0"): ("2017-01-15", []),
    ("numpy", "1.16.0"): ("2019-01-14", []),
    ("numpy", "1.18.0"): ("2019-12-22", []),
    ("gym", "0.9.0"): ("2017-05-01", []),
    ("gym", "0.15.0"): ("2019-10-01", []),
    ("gym", "0.26.0"): ("2022-09-01", []),
    ("keras", "2.2.4"): ("2018-10-03", []),
    ("pybullet", "2.0"): ("2018-06-01", []),
    ("pybullet", "3.0"): ("2020-09-01", []),
    ("pybullet", "3.2"): ("2022-05-01", []),
    ("squatter", "1.0"): ("2018-01-01", ["gym<0.10"]),
}
#: The wheels that are only for another Python.
TAGS = {("pybullet", "2.0"): "cp27-none"}


def wheel(name, version):
    needs = "".join(f"Requires-Dist: {need}\n" for need in RELEASES[name, version][1])
    info = f"{name}-{version}.dist-info"
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(f"{name}.py", f"__version__ = {version!r}")
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        archive.writestr(f"{info}/METADATA", metadata)
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return data.getvalue()


class Index(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        kind, name = self.path.strip("/").split("/")
        if kind == "files":
            body, form = functools.lru_cache(None)(wheel)(*name.split("-")[:2]), "application/zip"
        else:
            files = [
                {"filename": file, "url": f"/files/{file}", "hashes": {}}
                | ({"upload-time": f"{day}T00:00:00Z"} if kind == "dated" else {})
                for (package, version), (day, _) in RELEASES.items()
                for tags in [TAGS.get((package, version), "py3-none")]
                for file in [f"{package}-{version}-{tags}-any.whl"]
                if package == name
            ]
            body = json.dumps(
                {"meta": {"api-version": "1.1"}, "name": name, "files": files}
            ).encode()
            form = "application/vnd.pypi.simple.v1+json"
        self.send_response(200)
        self.send_header("Content-Type", form)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Points pip's settings at the index, and the cache at an empty folder."""
    pytest.importorskip("rattler")  # as well as uv, it needs a current Python
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/dated")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("TFHARNESS_CACHE", str(tmp_path / "cache"))
    yield server
    server.shutdown()
    server.server_close()
