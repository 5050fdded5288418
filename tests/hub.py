"""A stand-in for the Hugging Face Hub, on loopback."""

import base64
import hashlib
import json
import re
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support import put

COMMIT = "a" * 40


@pytest.fixture
def hub(monkeypatch):
    """The repositories by name, each with its `private` flag. Their files land under hub/."""
    from huggingface_hub import HfApi

    from annot.sharing import publishing

    repos = {}

    class Hub(BaseHTTPRequestHandler):
        def reply(self, body, status=200):
            self.send_response(status)
            if status == 404:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_HEAD(self):
            file = Path("hub", *re.match(r"/(owner/[\w-]+)/resolve/\w+/(.*)", self.path).groups())
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if file.is_file() else 404)
            if not file.is_file():
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            if "/resolve/" in self.path:
                return self.wfile.write(self.do_HEAD())
            name = re.search(r"owner/[\w-]+", self.path)[0]
            files = [
                {"rfilename": f.relative_to(f"hub/{name}").as_posix()}
                for f in Path("hub", name).rglob("*.*")
            ]
            if "/tree/" in self.path:
                return self.reply(
                    [
                        {
                            "type": "file",
                            "path": each["rfilename"],
                            "oid": COMMIT,
                            "size": Path("hub", name, each["rfilename"]).stat().st_size,
                        }
                        for each in files
                    ]
                )
            return self.reply(
                {"id": name, "sha": COMMIT, "private": repos.get(name), "siblings": files},
                200 if name in repos else 404,
            )

        def do_POST(self):
            body, name = (
                self.rfile.read(int(self.headers["Content-Length"])),
                re.search(r"owner/[\w-]+|$", self.path)[0],
            )
            if self.path.endswith("/create"):
                asked = json.loads(body)
                name = f"{asked['organization']}/{asked['name']}"
                repos[name] = asked.get("private") or asked.get("visibility") == "private"
                return self.reply({"url": f"{endpoint}/{name}"})
            if "/preupload/" in self.path:
                return self.reply(
                    {
                        "files": [
                            {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False}
                            for f in json.loads(body)["files"]
                        ]
                    }
                )
            for line in map(json.loads, body.splitlines()) if "/commit/" in self.path else ():
                if line["key"] == "file":
                    put(
                        Path("hub", name, line["value"]["path"]),
                        base64.b64decode(line["value"]["content"]),
                    )
                elif line["key"] == "deletedFile":
                    Path("hub", name, line["value"]["path"]).unlink()
            return self.reply(
                {"commitUrl": f"{endpoint}/{name}/commit/{COMMIT}", "commitOid": COMMIT}
            )

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(
            publishing, "HfApi", partial(HfApi, endpoint=endpoint, token="stand-in")
        )
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        yield repos
        server.shutdown()
