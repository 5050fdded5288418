import re

import annot
from tests.support import put


def test_the_page_draws_detections_and_follows_the_slider(run, blocks, page):
    server = annot.serve(run)
    try:
        assert server.url.startswith("http://127.0.0.1:")
        page.goto(server.url)
        assert page.get_by_label("Model").input_value() == str(run.path)
        assert sorted(page.get_by_label("Classes").input_value().split(", ")) == ["blue", "red"]
        page.locator("input[type=file]").first.set_input_files(put("broken.jpg", "no image"))
        page.get_by_text("cannot be read as an image").wait_for()
        page.get_by_label("Remove Image").click()
        page.locator("input[type=file]").first.set_input_files(blocks[0].file)
        page.locator("#result img").wait_for()
        for name in ("red", "blue"):
            page.get_by_text(name, exact=True).last.wait_for()
        first = page.locator("#result img").get_attribute("src")
        for typed in ("", "0", "7", "1"):  # as on the way to a number
            page.get_by_label("number input for Threshold").fill(typed)
            page.wait_for_timeout(300)
        page.get_by_text("red", exact=True).last.wait_for(state="hidden")
        assert page.locator("#result img").get_attribute("src") != first
        for gone in (
            page.get_by_label("Share"),
            page.get_by_text(re.compile("Error|cannot be read")),
        ):
            assert not gone.count()
    finally:
        server.close()
