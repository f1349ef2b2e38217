"""Retakes the README's picture from the report that `tools/dev demo` leaves."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1100, "height": 800}, offline=True)
        tab.goto((ROOT / "build/demo/report.html").as_uri())
        tab.screenshot(path=ROOT / "docs/images/report.png")
        browser.close()


if __name__ == "__main__":
    main()
