import os

import pytest
from hypothesis import HealthCheck, settings

from annot.errors import require_extra
from annot.runtime.hub import bound_hub_timeout
from tests import faults
from tests.support import SHARED, small_dataset, unavailable

pytest_plugins = ["tests.hub"]

os.environ["FIFTYONE_DO_NOT_TRACK"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("ANNOT_EXAMPLES", "30")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder with `data/` (public datasets) and `quirks/`."""
    if SHARED is None:
        pytest.skip("ANNOT_TEST_DATA is not set")
    return SHARED


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return small_dataset(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session", autouse=True)
def a_feature_cache_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANNOT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ANNOT_CACHE_GB", raising=False)
        yield


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def fiftyone(tmp_path_factory):
    """FiftyOne on a database of the tests' own, never the user's."""
    require_extra("view")
    from annot.viewer import database

    home = tmp_path_factory.mktemp("annot-home")
    os.environ.pop(database.URI, None)
    os.environ["ANNOT_HOME"] = str(home)
    os.environ["FIFTYONE_DATABASE_DIR"] = str(home / "fiftyone")
    os.environ["FIFTYONE_CONFIG_PATH"] = str(home / "none.json")
    try:
        database.connect()
    except database.NoDatabaseError:
        unavailable("MongoDB")
    import fiftyone

    return fiftyone


@pytest.fixture
def page():
    """A page of headless Chromium that reaches loopback alone."""
    import shutil

    from playwright.sync_api import sync_playwright

    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if program is None:
        unavailable("Chromium")
    flags = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser.new_page(viewport={"width": 1500, "height": 950})
        browser.close()


def fetched(name):
    from huggingface_hub import hf_hub_download

    bound_hub_timeout()
    try:
        hf_hub_download(name, "model.safetensors")
    except Exception:
        unavailable(name)
    return name


@pytest.fixture(scope="session")
def detr():
    return fetched("facebook/detr-resnet-50")


@pytest.fixture(scope="session")
def dinov2():
    return fetched("facebook/dinov2-small")


@pytest.fixture(scope="session")
def timm_resnet():
    return fetched("timm/resnet18.a1_in1k")


@pytest.fixture(scope="session")
def blocks(tmp_path_factory):
    from tests import tiny

    return tiny.blocks(tmp_path_factory.mktemp("blocks"))


@pytest.fixture(scope="session")
def tiny_detr(tmp_path_factory):
    from tests import tiny

    return tiny.checkpoint("detr", tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="session")
def run(blocks, tiny_detr, tmp_path_factory):
    """A finished run whose model has learnt the blocks."""
    import annot
    from tests.tiny import OVERFIT

    return annot.train(blocks, tmp_path_factory.mktemp("runs") / "run", model=tiny_detr, **OVERFIT)


@pytest.fixture(scope="session")
def exported(run, tmp_path_factory):
    import annot

    return annot.export(run, tmp_path_factory.mktemp("exports") / "exported")


@pytest.fixture
def faulty_labels():
    return faults.sides()
