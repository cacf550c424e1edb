// Puts the page together.

const boards = run.boards.map((data) => new Board(data));

const tabs = boards.map((board, at) => {
  const file = run.sources[board.id.file][0];
  const place = `${boards.some((other) => other.id.file !== board.id.file) ? `${file}, ` : ""}line ${board.line}`;
  const label = board.name === null ? place : `${board.name} (${place})`;
  return html(
    "button",
    { type: "button", onclick: () => showBoard(at) },
    `${label}: ${counted(board.rows.length, "variant")}`,
  );
});

function showBoard(at) {
  const board = boards[at];
  board.listeners = [];
  tabs.forEach((tab, other) => tab.setAttribute("aria-pressed", other === at));
  replaceChildren(
    document.getElementById("board"),
    summary(board),
    leaderboard(board),
    axisCharts(board),
    winnerSections(board),
  );
  tracePaths(board);
}

document.getElementById("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
});
document.getElementById("headline").textContent = `${run.headline}, in ${duration(run.seconds)}`;
replaceChildren(
  document.getElementById("notices"),
  run.errors.map((error) => notice("bad", "The run failed.", error)),
  run.is_cut_short &&
    notice(
      "bad",
      "The run stopped early.",
      "What waited for this plan did not compile; standard error says why.",
    ),
  run.missing.map((reason) => notice("bad", "A winner's details are missing.", reason)),
);
if (boards.length > 1) replaceChildren(document.getElementById("tabs"), tabs);
// The largest sweep is what the run was for.
const sizes = boards.map((board) => board.rows.length);
if (boards.length > 0) showBoard(sizes.indexOf(Math.max(...sizes)));
replaceChildren(document.getElementById("rest"), timeSection(), sourceSection());
