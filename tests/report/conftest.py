import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser):
    """Open a file; the test fails if the page asks for anything else or logs to the console."""
    context, faults = browser.new_context(offline=True), []

    def open_file(path, width=1280):
        page, own = context.new_page(), (path.as_uri(), "data:")
        page.set_viewport_size({"width": width, "height": 900})
        page.on(
            "request", lambda request: request.url.startswith(own) or faults.append(request.url)
        )
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert faults == []
