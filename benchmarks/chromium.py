"""The browser that the benchmarks drive, with software WebGL."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

FLAGS = (
    *("--use-gl=angle", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
    # OHIF's stock page asks Google for fonts. It fails at once instead.
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
)
FRAME_SHOWN = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as own, own.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS) as browser:
        yield browser


@contextmanager
def new_page(browser: Browser) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(300_000)
        context.add_init_script("if (location.host) localStorage['nextslice author'] = 'simulated annotator'")
        context.add_init_script("""if (location.host) localStorage.nextslice ??= '{"tool": "brush"}'""")
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
