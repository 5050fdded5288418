import annot


def test_the_page_draws_detections_and_follows_the_slider(run, blocks, page):
    server = annot.serve(run)
    try:
        assert server.url.startswith("http://127.0.0.1:")
        page.goto(server.url)
        page.locator("input[type=file]").first.set_input_files(blocks[0].file)
        page.locator("#result img").wait_for()
        for name in ("red", "blue"):
            page.get_by_text(name, exact=True).last.wait_for()
        first = page.locator("#result img").get_attribute("src")
        page.get_by_label("number input for Threshold").fill("1")
        page.get_by_text("red", exact=True).last.wait_for(state="hidden")
        assert page.locator("#result img").get_attribute("src") != first
    finally:
        server.close()
