"""Times the picture and report of 10,000 variants: `python pictures.py FOLDER --sheaf PATH`.

It also needs Playwright for Python, and `chromium` on the PATH.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from measure import Sheaf, header, row
from playwright.sync_api import Browser, sync_playwright

DATA = Path(__file__).resolve().parent.parent / "examples/data"
SWEEPS = {
    "Elastic net, 100 x 100": f"""read("{DATA}/diabetes.csv") | target(target, task: "regression")
        | folds(5) | scale(numeric())
        | elastic_net(alpha: logspace(0.001, 10, 100), l1_ratio: linspace(0.01, 1, 100))
        | score(rmse, mae)""",
    "Filters, scalings and two models": f"""read("{DATA}/wine.csv") | drop(fold)
        | filter(proline > range(1, 10)) | target(target) | folds(5)
        | scale(numeric(), method: sweep("standard", "robust"))
        | sweep(logistic(C: logspace(0.01, 10, 250)),
                forest(n_estimators: range(1, 25), max_depth: range(1, 10)))
        | score(accuracy)""",
}


def seconds_to_open(browser: Browser, report: Path) -> float:
    """From asking for the file until the frame after the charts were drawn."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(report.as_uri())
    page.wait_for_selector("#axes .marker")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    seconds = time.perf_counter() - start
    page.close()
    return seconds


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    header("Sweep", "Boxes", "`plan -o`", "`run`", "`run --report`", "Size", "Opens in")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        picture, report = Path(scratch) / "plan.svg", Path(scratch) / "report.html"
        for name, pipeline in SWEEPS.items():
            drawn = sheaf.median(pipeline, "-o", str(picture), command="plan")
            boxes = picture.read_text().count('class="card"')
            plain, reported = sheaf.once(pipeline), sheaf.once(pipeline, "--report", str(report))
            opened = statistics.median(seconds_to_open(browser, report) for _ in range(3))
            times = [f"{run.seconds:.2f} s" for run in (drawn, plain, reported)]
            size = report.stat().st_size / 1e6
            row(name, boxes, *times, f"{size:.1f} MB", f"{opened:.2f} s")


if __name__ == "__main__":
    main()
