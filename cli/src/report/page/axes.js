// The score against each axis: a dot for each variant, and a line through the best at each value.

const AXIS_CHART_HEIGHT = 200;

/** Where each of an axis' levels lies from `left` to `right`, and the labels to put under them. */
function placeLevels({ levels, numbers }, left, right) {
  if (!numbers) {
    const room = (right - left) / levels.length;
    const xs = levels.map((_, at) => left + room * (at + 0.5));
    return { xs, labels: levels.map((level, at) => [xs[at], fitted(level.label, Math.max(room - 10, 50))]) };
  }
  const values = levels.map((level) => level.place);
  const [least, most] = extent(values);
  const warp = isGeometric(values) ? Math.log10 : (value) => value;
  const margin = Math.min((right - left) / (2 * levels.length), 60) + 12;
  const scale = linear([warp(least), warp(most)], left + margin, right - margin);
  const x = (value) => scale(warp(value));
  let marks = values.map((value) => [value, rounded(value, 3)]);
  if (values.length > 8) {
    const round = warp === Math.log10
      ? ticks([warp(least), warp(most)], 6).filter(([power]) => Number.isInteger(power)).map(([power]) => [10 ** power, rounded(10 ** power)])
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

function axisChart(board, axis, range) {
  const { means } = board.metric;
  const marker = svg("circle", { class: "marker", r: 6.5 });
  let points = new Map();
  const mark = (row) => {
    const [cx, cy] = points.get(row) ?? [0, 0];
    fill(marker, { cx, cy, visibility: points.has(row) ? "visible" : "hidden" }, []);
  };

  const element = chart(AXIS_CHART_HEIGHT, `${board.metric.name} against ${axis.name}`, (width) => {
    const bottom = AXIS_CHART_HEIGHT - 24;
    const { left, y, grid } = upright(range, width, bottom);
    const { xs, labels } = placeLevels(axis, left, width);
    const scored = axis.levels.map((level) => level.rows.filter((row) => means[row] !== null));
    const place = (row, at) => [row, [xs[at], Math.max(0, Math.min(bottom, y(means[row])))]];
    points = new Map(scored.flatMap((rows, at) => rows.map((row) => place(row, at))));
    mark(board.chosen);

    const size = points.size > 1000 ? 3 : points.size > 100 ? 5 : 7;
    const those = (areShort) => dots([...points].filter(([row]) => board.isShort(row) === areShort).map(([, point]) => point));
    const bests = scored.filter((rows) => rows.length > 0 && !board.isShort(rows[0])).map((rows) => points.get(rows[0]));
    // Where most values were tried once among other axes, as in a random search, a line only zigzags.
    const isGrid = board.axes.length === 1 || points.size >= 2 * axis.levels.length;
    return [
      grid,
      underneath(labels, bottom + 19),
      svg("path", { class: "dots short", "stroke-width": size, d: those(true) }),
      svg("path", { class: "dots", "stroke-width": size, opacity: 0.6, d: those(false) }),
      axis.numbers && isGrid && bests.length > 1 && svg("path", { class: "best", d: `M${bests.join("L")}` }),
      bests.length <= 40 && svg("path", { class: "best", style: `stroke-width:${size}`, d: dots(bests) }),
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
  return card(html("h3", { class: "cut", title: axis.name }, axis.name), fill(element, {
    onpointermove: (event) => showTip(event, nearest(event) === null ? "" : board.describe(nearest(event))),
    onpointerleave: hideTip,
    onclick: (event) => board.choose(nearest(event) ?? board.chosen),
  }, []));
}

function axisCharts(board) {
  const axes = board.axes.filter((axis) => axis.levels.length > 1);
  if (axes.length === 0) return null;
  const range = scoreRange(board, (row) => board.metric.means[row]);
  const better = board.metric.higher_is_better ? "Higher" : "Lower";
  const dropped = board.scored.some((row) => board.isShort(row)) ? " Grey ones were dropped by the search." : "";
  const hint = `${better} is better. A dot is a variant, and the darkest are the best at each value.${dropped}`;
  return section("axes", `${board.metric.name} against each axis`, hint,
    html("div", { class: "grid" }, axes.map((axis) => axisChart(board, axis, range)), heatMap(board, axes)));
}
