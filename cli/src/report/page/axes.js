// The score against each axis: a dot for each variant, and a line through the best at each value.

const AXIS_CHART_HEIGHT = 200;
const MOST_NAMES = 14;

/** Where each of an axis' levels lies from `left` to `right`, and the labels to put under them. */
function placeLevels({ levels, numbers }, left, right) {
  if (!numbers) {
    const room = (right - left) / levels.length;
    const xs = levels.map((_, at) => left + room * (at + 0.5));
    return { xs, labels: levels.map((level, at) => [xs[at], fitted(level.label, room - 8)]) };
  }
  const values = levels.map((level) => level.place);
  const [least, most] = extent(values);
  const warp = isGeometric(values) ? Math.log10 : (value) => value;
  const margin = Math.min((right - left) / (2 * levels.length), 60) + 12;
  const scale = linear([warp(least), warp(most)], left + margin, right - margin);
  const x = (value) => scale(warp(value));
  let marks = values.map((value) => [value, rounded(value, 3)]);
  if (values.length > 8) {
    const round =
      warp === Math.log10
        ? ticks([warp(least), warp(most)], 6)
            .filter(([power]) => Number.isInteger(power))
            .map(([power]) => [10 ** power, rounded(10 ** power)])
        : ticks([least, most], 6);
    if (round.length > 2) marks = round;
  }
  return { xs: values.map(x), labels: marks.map(([value, label]) => [x(value), label]) };
}

/** Whether sorted values are more evenly spaced by their ratios than by their differences. */
function isGeometric(values) {
  const [least, most, middle] = [values[0], values.at(-1), values[values.length >> 1]];
  if (values.length < 3 || least <= 0 || most / least < 8) return false;
  const even = (values.length >> 1) / (values.length - 1);
  const miss = (warp) => Math.abs((warp(middle) - warp(least)) / (warp(most) - warp(least)) - even);
  return miss(Math.log) < miss((value) => value);
}

/** Values along the bottom, and scores up the side. `at` gives the place of a level's score. */
function standingFrame(axis, range, width, height) {
  const bottom = height - 24;
  const { left, y, grid } = upright(range, width, bottom);
  const { xs, labels } = placeLevels(axis, left, width);
  return {
    frame: [grid, underneath(labels, bottom + 19)],
    at: (level, score) => [xs[level], y(score)],
  };
}

/** For names that are too many or too long to stand side by side. */
function lyingFrame({ levels }, range, width, height) {
  const labels = levels.map((level) => fitted(level.label, width / 2));
  const [left, bottom] = [12 + Math.max(...labels.map((label) => textWidth(label))), height - 24];
  const [x, y] = [linear(range, left, width - 12), linear([-0.5, levels.length - 0.5], 0, bottom)];
  const frame = labels.map((label, level) => [
    svg("line", { class: "gridline", x1: left, x2: width, y1: y(level), y2: y(level) }),
    svg("text", { x: left - 10, y: y(level) + 4, "text-anchor": "end" }, label),
  ]);
  const marks = ticks(range, Math.max(3, (width - left) / 90)).map(([score, label]) => [
    x(score),
    label,
  ]);
  return {
    frame: [frame, underneath(marks, bottom + 19)],
    at: (level, score) => [x(score), y(level)],
  };
}

function axisChart(board, full, shared) {
  const { means } = board.metric;
  const isLying =
    !full.numbers &&
    full.levels.length * extent(full.levels.map((level) => level.label.length))[1] > 44;
  const axis = isLying
    ? { levels: full.levels.toSorted((a, b) => a.rows[0] - b.rows[0]).slice(0, MOST_NAMES) }
    : full;
  const shown = new Set(axis.levels.flatMap((level) => level.rows));
  const range =
    axis.levels.length < full.levels.length
      ? scoreRange(board, (row) => (shown.has(row) ? means[row] : []))
      : shared;
  const marker = svg("circle", { class: "marker", r: 6.5 });
  let points = new Map();
  const mark = (row) => {
    const [cx, cy] = points.get(row) ?? [0, 0];
    fill(marker, { cx, cy, visibility: points.has(row) ? "visible" : "hidden" }, []);
  };

  const least = Math.max(AXIS_CHART_HEIGHT, isLying ? 24 + 17 * axis.levels.length : 0);
  const element = chart(least, `${board.metric.name} against ${full.name}`, (width, height) => {
    const { frame, at } = (isLying ? lyingFrame : standingFrame)(axis, range, width, height);
    const scored = axis.levels.map((level) => level.rows.filter((row) => means[row] !== null));
    const place = (row, level) => [
      row,
      at(level, Math.max(range[0], Math.min(range[1], means[row]))),
    ];
    points = new Map(scored.flatMap((rows, level) => rows.map((row) => place(row, level))));
    mark(board.chosen);

    const size = points.size > 1000 ? 3 : points.size > 100 ? 5 : 7;
    const those = (areShort) =>
      dots(
        [...points].filter(([row]) => board.isShort(row) === areShort).map(([, point]) => point),
      );
    const bests = scored
      .filter((rows) => rows.length > 0 && !board.isShort(rows[0]))
      .map((rows) => points.get(rows[0]));
    // Where most values were tried once among other axes, as in a random search, a line only zigzags.
    const isGrid = board.axes.length === 1 || points.size >= 2 * axis.levels.length;
    return [
      frame,
      svg("path", { class: "dots short", "stroke-width": size, d: those(true) }),
      svg("path", { class: "dots", "stroke-width": size, opacity: 0.6, d: those(false) }),
      Boolean(axis.numbers) &&
        isGrid &&
        bests.length > 1 &&
        svg("path", { class: "best", d: `M${bests.join("L")}` }),
      bests.length <= 40 &&
        svg("path", { class: "best", style: `stroke-width:${size}`, d: dots(bests) }),
      marker,
    ];
  });

  function nearest(event) {
    const { left, top } = element.getBoundingClientRect();
    let [found, least] = [null, 24];
    for (const [row, [x, y]] of points) {
      const distance = Math.hypot(event.clientX - left - x, event.clientY - top - y);
      if (distance < least) [found, least] = [row, distance];
    }
    return found;
  }
  board.follow(mark);
  const some =
    axis.levels.length < full.levels.length
      ? `: the best ${axis.levels.length} of ${whole(full.levels.length)}`
      : "";
  return card(
    html("h3", { class: "cut", title: full.name }, full.name + some),
    fill(
      element,
      {
        onpointermove: (event) =>
          showTip(event, nearest(event) === null ? "" : board.describe(nearest(event))),
        onpointerleave: hideTip,
        onclick: (event) => board.choose(nearest(event) ?? board.chosen),
      },
      [],
    ),
  );
}

function axisCharts(board) {
  const axes = board.axes.filter((axis) => axis.levels.length > 1);
  if (axes.length === 0) return null;
  const range = scoreRange(board, (row) => board.metric.means[row]);
  const better = board.metric.higher_is_better ? "Higher" : "Lower";
  const dropped = board.scored.some((row) => board.isShort(row))
    ? " Grey ones were dropped by the search."
    : "";
  const hint = `${better} is better. A dot is a variant, and the best at each value stands out.${dropped}`;
  const cards = [...axes.map((axis) => axisChart(board, axis, range)), heatMap(board, axes)];
  // Four cards look better as a square than as three and one.
  if (cards.length === 4) for (const card of cards) card.style.minWidth = "40%";
  return section(
    "axes",
    `${board.metric.name} against each axis`,
    hint,
    html("div", { class: "grid" }, cards),
  );
}
