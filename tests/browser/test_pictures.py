"""No text overlaps or is clipped, and no edge crosses a box, in any example or workload."""

import random
import re
from pathlib import Path

from harness import ODD_PIPELINE, ROOT, BrowserTest

FAULTS = (Path(__file__).parent / "faults.js").read_text()
# The picture's own fonts, and the widest that a viewer is likely to fall back on.
FONTS = ["", "DejaVu Sans"]
# Shown 1,200 pixels wide, the smallest text keeps at least 10 pixels.
WIDEST = 1320

# A workload's picture depends on its input's columns, and not on its rows.
PIXELS = "label fold px0 px1"
COLUMNS = {
    "cancer.csv": "target: fold radius area",
    "fashion.parquet": PIXELS,
    "fashion-9k.parquet": PIXELS,
    "flights.csv": "dep_delay distance carrier: origin: dest: arr_delay fold",
    "items.csv": "value weight",
    "lineitem.parquet": "l_quantity l_extendedprice l_discount l_returnflag: l_linestatus:",
    "mesh.csv": "u v w",
    "wordnet.csv": "gloss: topic fold",
}


class Pictures(BrowserTest):
    def setUp(self) -> None:
        self.page = self.browser.new_page()
        self.addCleanup(self.page.close)

    def faults(self, picture: str) -> list[str]:
        return [fault for font in FONTS for fault in self.page.evaluate(FAULTS, [picture, font])]

    def check(self, *words: str | Path, given: str = "", status: int = 0) -> str:
        """The last word is the option that takes the picture's name."""
        self.sheaf(*words, "picture.svg", given=given, status=status)
        picture = (self.folder / "picture.svg").read_text(encoding="utf-8")
        with self.subTest(words=words):
            self.assertEqual(self.faults(picture), [])
            width = int(re.findall(r'width="(\d+)', picture)[0])
            self.assertTrue("--expand" in words or width <= WIDEST, width)
        return picture

    def check_plans(self, *words: str | Path, given: str = "") -> None:
        for options in [], ["--compare"], ["--expand"]:
            self.check("plan", *words, *options, "-o", given=given)

    def test_examples(self) -> None:
        for example in sorted(self.folder.glob("*.sheaf")):
            self.check_plans(example)
            self.check("run", example, "--plan")
        for example in sorted(self.folder.glob("programs/*.sheaf")):
            self.check_plans(example)

    def test_workloads(self) -> None:
        draw = random.Random(0)
        for workload in sorted((ROOT / "benches/workloads").glob("*.sheaf")):
            columns = COLUMNS[re.findall(r'param data = "(.*)"', workload.read_text())[0]].split()
            values = [["red", "blue"] if name.endswith(":") else [1, 2, 3] for name in columns]
            rows = [[draw.choice(own) for own in values] for _ in range(60)]
            self.write_table("input.csv", [name.rstrip(":") for name in columns], rows)
            self.check_plans(workload, "--set", "data=input.csv")

    def test_odd_names(self) -> None:
        self.check_plans("-", given=ODD_PIPELINE)
        self.check("run", "-", "--plan", given=ODD_PIPELINE)

    def test_failures_the_cache_and_a_search(self) -> None:
        pipeline = """read("data/wine.csv") | target(target) | folds(5) | scale(numeric())
          | sweep(skip, pca(numeric(), n_components: sweep(2, 50)))
          | sweep(svc(C: logspace(0.1, 10, 6)), forest(n_estimators: sweep(2, 4)))
          | score(accuracy, search: "halving")"""
        self.assertIn("variants failed", self.check("run", "-", "--plan", given=pipeline, status=3))
        self.assertIn("from the cache", self.check("run", "-", "--plan", given=pipeline, status=3))

    def test_the_check_finds_faults(self) -> None:
        picture = self.check("plan", "digits.sheaf", "-o")
        spoiled = picture.replace("Pegasos</tspan>", "Pegasos" * 12 + "</tspan>")
        spoiled = spoiled.replace('<g class="edge"', '<g transform="translate(0 15)" class="edge"')
        kinds = {fault.split()[0] for fault in self.faults(spoiled)}
        self.assertLessEqual({"clipped:", "overlap:", "an"}, kinds)
