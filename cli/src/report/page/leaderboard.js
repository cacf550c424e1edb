// The sortable table. Rows are added as they are scrolled to, so it opens as fast with 100,000.

const ROWS_AT_ONCE = 100;

/** A column has a `key` to sort by, which is null where a row has no value, and a `cell`. */
function leaderboardColumns(board) {
  const text = (kind, words) =>
    html("td", { class: kind, title: words.length > 24 && words }, words);
  const rank = {
    name: "rank",
    kind: "number",
    key: (row) => board.ranks[row],
    cell: (row) => text("number faint", String(board.ranks[row] ?? "–")),
  };
  const axes = board.axes.map((axis) => {
    const kind = axis.numbers ? "number" : "";
    const cell = (row) =>
      fill(text(kind, board.value(axis, row) ?? ""), { title: axis.labels[row] }, []);
    return { name: axis.name, kind, key: (row) => (axis.numbers ?? axis.labels)[row], cell };
  });
  // A dropped variant's score is from fewer rows, and must not be sorted among the full ones.
  const full = (figure) => (row) =>
    board.metric.means[row] === null || board.isShort(row) ? null : figure(row);
  const [first, ...others] = board.metrics.map((metric) => ({
    name: metric.name,
    kind: "number",
    descends: metric.higher_is_better,
    key: full((row) => metric.means[row]),
    cell: (row) =>
      html(
        "td",
        { class: board.isShort(row) ? "number faint" : "number" },
        metric.show(metric.means[row]),
        metric.folds[row].length > 1 &&
          html("span", { class: "faint" }, ` ± ${metric.show(board.deviation(metric, row))}`),
      ),
  }));
  const spread = {
    name: board.metric.folds[board.winner].length > 1 ? "spread over folds" : "against the others",
    kind: "spread",
    key: full((row) => board.deviation(board.metric, row)),
    cell: spreadCell(board),
  };
  return { labels: [rank, ...axes], scores: [first, spread, ...others] };
}

/** A dot for each fold and a tick for their mean, on a scale that all rows share. */
function spreadCell(board) {
  const { folds, means } = board.metric;
  const scale = linear(
    scoreRange(board, (row) => (board.isShort(row) ? [] : folds[row])),
    0,
    100,
  );
  const x = (score) => `${Math.max(0, Math.min(100, scale(score))).toFixed(1)}%`;
  return (row) => {
    if (board.isShort(row)) return html("td", { class: "spread faint" }, "dropped by the search");
    const [least, most] = extent(folds[row]);
    return html(
      "td",
      { class: "spread", title: folds[row].map(board.metric.show).join(", ") },
      svg(
        "svg",
        {},
        svg("line", { class: "range", x1: x(least), x2: x(most), y1: 9, y2: 9 }),
        folds[row].map((score) => svg("circle", { class: "bin", cx: x(score), cy: 9, r: 2.5 })),
        svg("line", { class: "best", x1: x(means[row]), x2: x(means[row]), y1: 3, y2: 15 }),
      ),
    );
  };
}

/** The range of some scores of each row. One model that diverged must not flatten all the others,
 * so scores over twenty times as far from the best as three quarters are lie off the scale. */
function scoreRange(board, scoresOf) {
  const { means } = board.metric;
  const gaps = board.scored.map((row) => Math.abs(means[row] - means[0]));
  const usual = Float64Array.from(gaps).sort()[Math.floor(0.75 * (gaps.length - 1))];
  const reach = Math.max(20 * usual, 2 * Math.abs(means[0]));
  return padded(extent(board.scored.filter((_, at) => gaps[at] <= reach).flatMap(scoresOf)), 0.04);
}

function leaderboard(board) {
  const { labels, scores } = leaderboardColumns(board);
  const columns = [...labels, ...scores];
  const body = html("tbody");
  let order = board.rows;

  const line = (row) =>
    html(
      "tr",
      {
        "data-row": row,
        "aria-selected": String(row === board.chosen),
        onclick: () => board.choose(row),
      },
      labels.map((column) => column.cell(row)),
      board.errors[row] === null
        ? scores.map((column) => column.cell(row))
        : html(
            "td",
            { class: "error", colspan: scores.length, title: board.errors[row] },
            board.errors[row],
          ),
    );
  const extend = () =>
    fill(body, {}, order.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(line));

  const collator = new Intl.Collator("en", { numeric: true });
  function sortBy(column, head) {
    const was = head.getAttribute("aria-sort");
    const descends = was === null ? Boolean(column.descends) : was === "ascending";
    const keys = board.rows.map(column.key);
    const compare = (a, b) =>
      (typeof a === "string" ? collator.compare(a, b) : a - b) * (descends ? -1 : 1);
    order = board.rows.toSorted((a, b) =>
      keys[a] === null || keys[b] === null
        ? (keys[a] === null) - (keys[b] === null)
        : compare(keys[a], keys[b]),
    );
    for (const other of heads) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", descends ? "descending" : "ascending");
    body.replaceChildren();
    frame.scrollTop = 0;
    extend();
  }
  const heads = columns.map((column, at) => {
    const button = html("button", { type: "button", title: column.name }, column.name);
    const head = html(
      "th",
      { class: column.kind, scope: "col", "aria-sort": at === 0 && "ascending" },
      button,
    );
    return fill(head, { onclick: () => sortBy(column, head) }, []);
  });

  function onkeydown(event) {
    const next = order[order.indexOf(board.chosen) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
    if (next === undefined) return;
    event.preventDefault();
    board.choose(next);
    body.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: "nearest" });
  }
  const onscroll = () => frame.scrollHeight - frame.scrollTop < 3 * frame.clientHeight && extend();
  const frame = html(
    "div",
    { class: "card scroll", tabindex: 0, onscroll, onkeydown },
    html(
      "table",
      { id: "leaderboard", class: columns.length > 8 && "crowded" },
      html("thead", {}, html("tr", {}, heads)),
      body,
    ),
  );
  extend();
  board.follow((row) => {
    for (const line of body.rows)
      line.setAttribute("aria-selected", String(Number(line.dataset.row) === row));
  });
  const hint = `${counted(board.rows.length, "variant")}. Click a heading to sort, and a row to trace it in the charts and the plan.`;
  return section("scores", "Leaderboard", hint, frame);
}
