// The score over two axes at once. A cell shows the best variant that has both of its values.

const MOST_CELLS_A_SIDE = 20;
const MOST_WITH_FIGURES = 14;

/** An axis' levels, with neighbours pooled if there are too many, and each row's place among them. */
function pooled({ name, levels }) {
  const each = Math.ceil(levels.length / MOST_CELLS_A_SIDE);
  const places = new Map(
    levels.flatMap((level, at) => level.rows.map((row) => [row, Math.floor(at / each)])),
  );
  const labels = levels
    .filter((_, at) => at % each === 0)
    .map((level) => level.label + (each > 1 ? "…" : ""));
  return { name, labels, places };
}

/** The worst and the best of some rows' scores, and how deep a colour each gets. That follows the
 * logarithm of its gap to the best, or the worst few would take the whole scale. */
function colourScale({ means, higher_is_better }, rows) {
  const scores = rows.map((row) => means[row]).sort((a, b) => (higher_is_better ? a - b : b - a));
  const [worst, best] = [scores[0], scores.at(-1)];
  const gap = (score) => Math.abs(score - best);
  const unit = Math.max(gap(scores[scores.length >> 1]) / 2, gap(worst) / 200) || 1;
  return {
    worst,
    best,
    depth: (row) => 1 - Math.log1p(gap(means[row]) / unit) / (Math.log1p(gap(worst) / unit) || 1),
  };
}

function heatTable(board, across, down) {
  const { means, show } = board.metric;
  const key = (row) => `${across.places.get(row)} ${down.places.get(row)}`;
  const inBoth = board.rows.filter((row) => across.places.has(row) && down.places.has(row));
  if (inBoth.length === 0)
    return html("p", { class: "hint under" }, "No variant reads both of these axes.");
  const bests = new Map(inBoth.toReversed().map((row) => [key(row), row]));

  // What a search dropped was scored on fewer rows, and has a scale of its own.
  const scored = [...bests.values()].filter((row) => means[row] !== null);
  const [full, short] = [false, true].map((isShort) =>
    colourScale(
      board.metric,
      scored.filter((row) => board.isShort(row) === isShort),
    ),
  );
  const hasRoom = across.labels.length <= MOST_WITH_FIGURES;
  const table = matrix(across, down, 160, (x, y) => {
    const row = bests.get(`${x} ${y}`);
    if (row === undefined) return html("td");
    const actions = {
      "data-row": row,
      "data-key": key(row),
      onclick: () => board.choose(row),
      onpointermove: (event) => showTip(event, board.describe(row)),
      onpointerleave: hideTip,
    };
    if (means[row] === null) return html("td", { class: "faint", ...actions }, "×");
    const figure = hasRoom && show(means[row]);
    return board.isShort(row)
      ? shaded(short.depth(row) / 4, "short", actions, figure)
      : shaded(full.depth(row), "", actions, figure);
  });
  board.follow((row) => {
    for (const cell of table.querySelectorAll("[data-key]"))
      cell.classList.toggle("chosen", cell.dataset.key === key(row));
  });
  const ramp = full.best !== undefined && [
    show(full.worst),
    html("span", { class: "ramp" }),
    show(full.best),
  ];
  const remarks = [
    bests.size < inBoth.length && "a cell is its best variant",
    short.best !== undefined && "grey ones were dropped",
  ];
  return [
    table,
    html(
      "p",
      { class: "hint under" },
      ramp,
      remarks.map((remark) => remark && `; ${remark}`),
    ),
  ];
}

function heatMap(board, axes) {
  if (axes.length < 2) return null;
  // To start with: of the pairs that the winner reads, the two axes with the most values.
  const weight = (axis) =>
    axis.levels.length + (axis.labels[board.winner] === null ? 0 : board.rows.length);
  const picked = axes.toSorted((a, b) => weight(b) - weight(a)).slice(0, 2);
  picked.sort((a, b) => b.levels.length - a.levels.length);
  const holder = html("div");
  const menus = picked.map((_, side) =>
    html(
      "select",
      { "aria-label": side ? "down" : "across", onchange: () => pick(side) },
      axes.map((axis) => html("option", {}, axis.name)),
    ),
  );
  function pick(side) {
    const axis = axes[menus[side].selectedIndex];
    if (axis === picked[1 - side]) picked.reverse();
    picked[side] = axis;
    draw();
  }
  function draw() {
    menus.forEach((menu, side) => (menu.selectedIndex = axes.indexOf(picked[side])));
    const [across, down] = picked.map(pooled);
    element.style.flexBasis = `${Math.max(330, 100 + 56 * across.labels.length)}px`;
    replaceChildren(holder, heatTable(board, across, down));
  }
  const choice = axes.length > 2 && html("span", { class: "hint" }, menus[0], " by ", menus[1]);
  const element = html(
    "div",
    { class: "card", id: "heat" },
    html("div", { class: "heading" }, html("h3", {}, "Heat map"), choice),
    holder,
  );
  draw();
  return element;
}
