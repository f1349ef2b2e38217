"""Retakes the README's picture from the report that `tools/dev demo` leaves."""

import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
WIDTH = 1200


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": 1200}, offline=True)
        tab.goto((ROOT / "build/demo/report.html").as_uri())
        plot = tab.locator("svg").first.bounding_box()
        assert plot
        picture = tab.screenshot(
            clip={"x": 0, "y": 0, "width": WIDTH, "height": plot["y"] + plot["height"] + 8}
        )
        browser.close()
    small = subprocess.check_output(["pngquant", "--nofs", "--strip", "128", "-"], input=picture)
    (ROOT / "docs/images/report.png").write_bytes(small)


if __name__ == "__main__":
    main()
