"""The report, as someone who clicks on it sees it."""

import csv
from typing import Any

from harness import ODD_CLASSES, ODD_COLUMNS, ODD_PIPELINE, BrowserTest, settle
from playwright.sync_api import Page

WINE = 'read("data/wine.csv") | target(target) | folds(by: fold) | scale(numeric())'
BRANCHES = f"""{WINE}
  | sweep(near: knn(n_neighbors: sweep(1, 9, 5000)), trees: tree(max_depth: sweep(1, 2, 10)))
  | score(accuracy, f1_macro)"""


def column(page: Page, place: int) -> list[str]:
    return page.locator(f"#leaderboard tbody td:nth-child({place})").all_text_contents()


def sort_by(page: Page, name: str) -> None:
    page.locator("#leaderboard th").get_by_title(name, exact=True).click()


def lit_steps(page: Page) -> set[str]:
    return set(page.locator(".plan .card[data-lit] tspan:first-child").all_text_contents())


class Report(BrowserTest):
    def report(self, pipeline: str, status: int = 0, **options: Any) -> Page:
        out = self.sheaf("run", "-", "--report", "report.html", given=pipeline, status=status)
        self.printed = list(csv.DictReader(out.splitlines()))
        return self.open("report.html", **options)

    def assert_sound(self, page: Page) -> None:
        self.assertNotRegex(page.inner_text("body"), r"\bundefined\b|NaN|\[object")
        self.assertTrue(page.evaluate("document.documentElement.scrollWidth <= innerWidth"))

    def test_every_example(self) -> None:
        for example in sorted(self.folder.glob("*.sheaf")):
            with self.subTest(example.name):
                page = self.report(example.read_text())
                self.assert_sound(page)
                for tab in page.locator("#tabs button").all():
                    tab.click()
                    settle(page)
                    self.assert_sound(page)
                parts = page.locator("#scores, #predictions, #plan, #time, #source").count()
                self.assertEqual(parts, 5 if "score(" in example.read_text() else 3)

    def test_sorting(self) -> None:
        page = self.report((self.folder / "digits.sheaf").read_text())
        scores = [f"{float(row['accuracy']):.4f}" for row in self.printed]
        self.assertEqual([cell.split()[0] for cell in column(page, 4)], scores)
        alphas = sorted(float(row["alpha"]) for row in self.printed)
        sort_by(page, "alpha")
        self.assertEqual([float(cell) for cell in column(page, 3)], alphas)
        sort_by(page, "alpha")
        self.assertEqual([float(cell) for cell in column(page, 3)], alphas[::-1])
        sort_by(page, "method")
        self.assertEqual(column(page, 2), sorted(row["method"] for row in self.printed))

    def test_failed_variants_sort_last_both_ways(self) -> None:
        page = self.report(BRANCHES, status=3)
        self.assertIn("1 variant failed", page.inner_text("#board"))
        for _ in range(2):
            sort_by(page, "accuracy")
            self.assertEqual(page.locator("#leaderboard tr:last-child .error").count(), 1)

    def test_choosing_a_variant_lights_its_path(self) -> None:
        page = self.report(BRANCHES, status=3)
        self.assertEqual(lit_steps(page) & {"read", "knn", "tree"}, {"read", "knn"})
        row = page.locator("#leaderboard tr", has_text="trees").last
        row.click()
        self.assertEqual(row.get_attribute("aria-selected"), "true")
        self.assertEqual(lit_steps(page) & {"read", "knn", "tree"}, {"read", "tree"})
        values = page.locator("[data-axis='tree.max_depth'][visibility=visible] text")
        self.assertEqual(set(values.all_text_contents()), {"1"})
        page.keyboard.press("ArrowDown")
        self.assertIn("5000", page.inner_text("#chosen"))

    def test_choosing_in_the_charts(self) -> None:
        page = self.report((self.folder / "digits.sheaf").read_text())
        chosen = page.locator("#leaderboard [aria-selected=true] td")
        page.locator("#heat td[data-row]").last.click()
        self.assertEqual(chosen.all_text_contents()[1:3], ["standard", "1"])
        marker = page.locator("#axes .marker").last
        x, y = (float(marker.get_attribute(name) or 0) for name in ("cx", "cy"))
        page.locator("#leaderboard tbody tr").first.click()
        page.locator("#axes .chart").last.click(position={"x": x, "y": y})
        self.assertEqual(chosen.all_text_contents()[1:3], ["standard", "1"])

    def test_it_says_when_the_winner_lies_at_an_edge(self) -> None:
        for values, side in ("1e-4, 1e-3, 1e-2", "highest"), ("1e-4, 1, 1e9", None):
            page = self.report(f"{WINE} | logistic(C: sweep({values})) | score(log_loss)")
            said = page.locator(".notice.edge").all_text_contents()
            self.assertEqual([f"0.01 is the {side}" in text for text in said], [True] * bool(side))

    def test_odd_names_stay_text(self) -> None:
        for width in 1200, 400:
            page = self.report(ODD_PIPELINE, viewport={"width": width, "height": 800})
            self.assert_sound(page)
            self.assertEqual(page.locator("script").count(), 2)
            self.assertEqual(page.locator("img").count(), 0)
            self.assertIn(f"[{ODD_COLUMNS[0]}]", column(page, 2))
            classes = page.locator("#predictions th[scope=col]").all_text_contents()
            self.assertEqual(set(classes), set(ODD_CLASSES))
            self.assertEqual(page.text_content("#source pre"), ODD_PIPELINE.rstrip())

    def test_light_and_dark(self) -> None:
        def is_dark(selector: str, paint: str) -> bool:
            colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{paint}")
            return int(colour[4:].split(",")[0]) < 128

        page = self.report((self.folder / "clusters.sheaf").read_text(), color_scheme="dark")
        for expected in True, False:
            self.assertEqual(is_dark("body", "backgroundColor"), expected)
            self.assertEqual(is_dark(".plan > rect", "fill"), expected)
            page.click("#theme")

    def test_searches_and_five_axes(self) -> None:
        for search in '"grid"', '"random", budget: 12', '"halving"', '"refine"':
            page = self.report(f"""{WINE} | select_best(sweep(2, 4, 8))
              | pca(numeric(), n_components: sweep(1, 2))
              | knn(n_neighbors: sweep(1, 5, 25), weights: sweep("uniform", "distance"),
                    metric: sweep("euclidean", "manhattan"))
              | score(accuracy, search: {search})""")
            self.assertEqual(len(column(page, 1)), len(self.printed))
            self.assertEqual(page.locator("#axes .chart").count(), 5)
            page.locator("#heat select").first.select_option("knn.weights")
            headings = page.locator("#heat th[scope=col]").all_text_contents()
            self.assertEqual(sorted(headings), ["distance", "uniform"])
            self.assert_sound(page)

    def test_ten_thousand_variants(self) -> None:
        page = self.report("""read("data/diabetes.csv") | target(target, task: "regression")
          | folds(by: fold) | scale(numeric())
          | elastic_net(alpha: logspace(0.01, 10, 100), l1_ratio: linspace(0.01, 1, 100))
          | score(rmse)""")
        self.assertLess(page.locator("*").count(), 5000)
        sort_by(page, "rank")
        self.assertEqual(column(page, 1)[0], "10000")
        page.locator("#leaderboard tbody tr").last.scroll_into_view_if_needed()
        page.wait_for_selector("#leaderboard tbody tr:nth-child(101)", state="attached")
