"""Make the README's pictures: `python docs/illustrate.py target/release/sheaf`.

It needs Playwright for Python, and `chromium` on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
WIDTH = 1200


def main(sheaf: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        report = Path(scratch) / "report.html"
        outputs = ["--plan", str(DOCS / "digits.svg"), "--report", str(report)]
        command = [str(sheaf), "run", "digits.sheaf", "--no-cache", "--threads", "2", *outputs]
        subprocess.run(command, cwd=DOCS.parent / "examples", check=True)

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(report.as_uri())
        page.wait_for_selector("#axes .marker")
        # The top of the page, down to the charts of the axes.
        bottom = page.locator("#axes").evaluate("axes => axes.getBoundingClientRect().bottom")
        page.set_viewport_size({"width": WIDTH, "height": round(bottom) + 20})
        page.screenshot(path=DOCS / "report.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
