"""An audit's queue through a real Label Studio. `make test-label-studio` installs one and runs this."""

import json
import os
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import annot
from tests.faults import sides
from tests.support import boxes, put, text, wait_until

PROGRAM = Path(__file__).parents[1] / "build/label-studio/bin/label-studio"
USER, PASSWORD = "user@example.com", "a-long-password"
OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}


@pytest.fixture
def server():
    """The address of a server that was started as annot's hint for the folder `queue` says."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = OFFLINE | {
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": os.path.abspath("queue"),
        "BASE_DATA_DIR": os.path.abspath("server"),
    }
    environment = os.environ | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    flags = f"--internal-host 127.0.0.1 --port {port} --username {USER} --password {PASSWORD}"
    command = [PROGRAM, "start", "--no-browser", *flags.split()]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(listens, 200)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def test_a_queue_is_imported_labelled_exported_and_merged(server, page):
    _, faulty, predictions = sides()
    faulty = annot.Dataset.from_samples(replace(sample, split="val") for sample in faulty)
    annot.audit(faulty, predictions, out="queue", to="labelstudio")

    page.goto(f"{server}/user/login/")
    page.fill("#email", USER)
    page.fill("#password", PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(f"{server}/")

    def post(path, body):
        response = page.request.post(server + path, data=body)
        assert response.ok, response.text()
        return response.json()

    config = text("queue/label_config.xml")
    project = post("/api/projects/", {"title": "Queue", "label_config": config})["id"]
    post("/api/storages/localfiles/", {"project": project, "path": os.path.abspath("queue/images")})
    tasks = json.loads(text("queue/val.json"))
    post(f"/api/projects/{project}/import", tasks)

    page.goto(f"{server}/projects/{project}/data")
    page.get_by_role("button", name="Label All Tasks").click()
    page.get_by_text(tasks[0]["data"]["audit"]).first.wait_for()
    page.wait_for_function("[...document.images].some(each => each.naturalWidth === 200)")
    page.locator(".lsf-tree__node").first.click()
    page.keyboard.press("Backspace")
    with page.expect_response(lambda response: response.status == 201):
        page.get_by_role("button", name="submit").first.click()

    export = page.request.get(f"{server}/api/projects/{project}/export?exportType=JSON")
    put("answers/export.json", export.text())
    (answer,) = answers = annot.read("answers", image_dir="queue/images")
    assert (answer.path, answer.split) == (tasks[0]["data"]["image"].rpartition("/")[2], "val")
    merged = annot.merge(faulty, answers, update=True)
    deleted = next(box for box in boxes(faulty) if box[:2] == (answer.path, "fox"))
    assert boxes(merged) == [box for box in boxes(faulty) if box != deleted]
