// The score over two axes at once. A cell shows the best variant that has both of its values.

const MOST_CELLS_A_SIDE = 20;
const MOST_IN_A_SMALL_MAP = 5;

/** An axis' levels, with neighbours pooled if there are too many, and each row's place among them. */
function pooled({ name, levels }) {
  const each = Math.ceil(levels.length / MOST_CELLS_A_SIDE);
  const places = new Map(levels.flatMap((level, at) => level.rows.map((row) => [row, Math.floor(at / each)])));
  const labels = levels.filter((_, at) => at % each === 0).map((level) => level.label + (each > 1 ? "…" : ""));
  return { name, labels, places, isWide: labels.length > MOST_IN_A_SMALL_MAP };
}

function heatTable(board, across, down) {
  const { means, show, higher_is_better } = board.metric;
  const key = (row) => `${across.places.get(row)} ${down.places.get(row)}`;
  const inBoth = board.rows.filter((row) => across.places.has(row) && down.places.has(row));
  if (inBoth.length === 0) return html("p", { class: "hint under" }, "No variant reads both of these axes.");
  const bests = new Map(inBoth.toReversed().map((row) => [key(row), row]));

  const scores = [...bests.values()].map((row) => means[row]).filter((score) => score !== null);
  scores.sort((a, b) => (higher_is_better ? a - b : b - a));
  // Colour follows the logarithm of the gap to the best cell, or the worst would take the whole scale.
  const gap = (score) => Math.abs(score - scores.at(-1));
  const unit = Math.max(gap(scores[scores.length >> 1]) / 2, gap(scores[0]) / 200) || 1;
  const depth = (score) => 1 - Math.log1p(gap(score) / unit) / (Math.log1p(gap(scores[0]) / unit) || 1);
  const hasRoom = scores.length > 0 && across.labels.length * (show(scores[0]).length + 1) <= (across.isWide ? 130 : 44);
  const table = matrix(across, down, (x, y) => {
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
    return shaded(depth(means[row]), board.isShort(row) ? "short" : "", actions, hasRoom && show(means[row]));
  });
  board.follow((row) => {
    for (const cell of table.querySelectorAll("[data-key]")) cell.classList.toggle("chosen", cell.dataset.key === key(row));
  });
  const ramp = scores.length > 0 && [show(scores[0]), html("span", { class: "ramp" }), show(scores.at(-1))];
  const pooling = bests.size < inBoth.length && ". Each cell shows its best variant.";
  return [table, html("p", { class: "hint under" }, ramp, pooling)];
}

function heatMap(board, axes) {
  if (axes.length < 2) return null;
  // To start with: of the pairs that the winner reads, the two axes with the most values.
  const weight = (axis) => axis.levels.length + (axis.labels[board.winner] === null ? 0 : board.rows.length);
  const picked = axes.toSorted((a, b) => weight(b) - weight(a)).slice(0, 2);
  picked.sort((a, b) => b.levels.length - a.levels.length);
  const holder = html("div");
  const menus = picked.map((_, side) => html("select", { "aria-label": side ? "down" : "across", onchange: () => pick(side) },
    axes.map((axis) => html("option", {}, axis.name))));
  function pick(side) {
    const axis = axes[menus[side].selectedIndex];
    if (axis === picked[1 - side]) picked.reverse();
    picked[side] = axis;
    draw();
  }
  function draw() {
    menus.forEach((menu, side) => (menu.selectedIndex = axes.indexOf(picked[side])));
    const [across, down] = picked.map(pooled);
    element.classList.toggle("whole", across.isWide);
    replaceChildren(holder, heatTable(board, across, down));
  }
  const choice = axes.length > 2 && html("span", { class: "hint" }, menus[0], " by ", menus[1]);
  const element = html("div", { class: "card", id: "heat" }, html("div", { class: "heading" }, html("h3", {}, "Heat map"), choice), holder);
  draw();
  return element;
}
