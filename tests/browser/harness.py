"""Runs sheaf, and opens what it wrote in a headless Chromium.

    SHEAF=target/release/sheaf python -m unittest discover tests/browser

It needs Playwright for Python, and `chromium` on the PATH.
"""

import csv
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
SHEAF = Path(os.environ.get("SHEAF", ROOT / "target/release/sheaf")).resolve()

ODD_COLUMNS = [
    "</script><script>alert(1)</script>",
    "がくの長さをセンチメートルで測ったとても長い列の名前" * 3,
    "a \"quoted\" & 'very' " + "WIDE_" * 40,
    "<!--",
]
ODD_CLASSES = ["<img src=x onerror=alert(1)>", "ヒオウギアヤメ", "__proto__"]
SCRIPT, JAPANESE, LONG, COMMENT = (f"`{name}`" for name in ODD_COLUMNS)
ODD_PIPELINE = f"""# </script><b>not bold</b>
read("odd.csv")
  | filter({JAPANESE} > 0 and {SCRIPT} > 0)
  | derive(z: {LONG} * 2)
  | target(target)
  | folds(by: fold)
  | select(sweep([{SCRIPT}], [{JAPANESE}, z], [{SCRIPT}, {JAPANESE}, {LONG}, {COMMENT}]))
  | logistic(C: sweep(0.1, 1, 10))
  | score(accuracy)
"""


class BrowserTest(unittest.TestCase):
    """Its folder is a copy of the examples, as some write beside themselves."""

    browser: Browser
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        chromium = shutil.which("chromium")
        if chromium is None:
            raise RuntimeError("these tests need `chromium` on the PATH")
        playwright = cls.enterClassContext(sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=chromium)
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "examples"
        shutil.copytree(ROOT / "examples", cls.folder)

        _, *rows = csv.reader((cls.folder / "data/iris.csv").read_text().splitlines())
        names = dict(zip(sorted({row[4] for row in rows}), ODD_CLASSES, strict=True))
        renamed = [[*row[:4], names[row[4]], row[5]] for row in rows]
        cls.write_table("odd.csv", [*ODD_COLUMNS, "target", "fold"], renamed)

    @classmethod
    def write_table(cls, name: str, columns: list[str], rows: list[list[Any]]) -> None:
        with open(cls.folder / name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *rows])

    def sheaf(self, *words: str | Path, given: str = "", status: int = 0) -> str:
        environment = {**os.environ, "SHEAF_CACHE": str(self.folder / "cache")}
        ran = subprocess.run(
            [SHEAF, *words],
            input=given,
            capture_output=True,
            encoding="utf-8",
            cwd=self.folder,
            env=environment,
        )
        self.assertEqual(ran.returncode, status, ran.stderr)
        return ran.stdout

    def open(self, name: str, **options: Any) -> Page:
        """The test fails if the page ever logs, throws, alerts or asks for another file."""
        page = self.browser.new_page(**{"viewport": {"width": 1200, "height": 900}, **options})
        address = (self.folder / name).as_uri()
        events: list[str] = []
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error.stack)))
        page.on("dialog", lambda dialog: events.append(dialog.message))
        page.on("request", lambda request: events.append(request.url))
        self.addCleanup(page.close)
        self.addCleanup(lambda: self.assertEqual(events, [address]))
        page.goto(address)
        settle(page)
        return page


def settle(page: Page) -> None:
    """Charts are drawn once they have a size, which takes a frame."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
