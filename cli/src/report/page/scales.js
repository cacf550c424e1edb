// From numbers to places, and the frame that charts have in common.

function extent(numbers) {
  let [least, most] = [Infinity, -Infinity];
  for (const number of numbers) [least, most] = [Math.min(least, number), Math.max(most, number)];
  return [least, most];
}

/** A range with some room at both ends, even if it was a single number. */
function padded([least, most], share = 0.06) {
  const room = (most - least) * share || Math.abs(most) * 0.01 || 1;
  return [least - room, most + room];
}

const linear =
  ([least, most], from, to) =>
  (number) =>
    from + ((number - least) / (most - least || 1)) * (to - from);

/** About `count` round numbers within a range, each with its label. */
function ticks([least, most], count) {
  const rough = (most - least) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.99);
  const first = Math.ceil(least / step);
  const numbers = Array.from(
    { length: Math.floor(most / step) - first + 1 },
    (_, at) => (first + at) * step,
  );
  return numbers.map((number) => [number, rounded(number, 8)]);
}

/** Many dots as one path, which draws far faster than an element for each. */
const dots = (points) => points.map(([x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join("");

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font = "11.5px") {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

/** As much of a text's start as fits in `room` pixels. */
function fitted(text, room, font) {
  if (textWidth(text, font) <= room) return text;
  const letters = [...text].slice(0, room / 2);
  while (letters.length && textWidth(`${letters.join("")}…`, font) > room) letters.pop();
  return `${letters.join("")}…`;
}

/** A chart of at least this height, which `draw(width, height)` fills whenever its size changes. */
function chart(height, label, draw) {
  const element = svg("svg", { class: "chart", height, role: "img", "aria-label": label });
  new ResizeObserver(() => {
    if (element.clientWidth > 0)
      replaceChildren(element, draw(element.clientWidth, element.clientHeight));
  }).observe(element);
  return element;
}

/** Grid lines and labels for a range that runs up a chart. `left` is where the data can start. */
function upright(range, width, bottom) {
  const marks = ticks(range, Math.max(3, bottom / 36));
  const left = 10 + Math.max(...marks.map(([, label]) => textWidth(label)));
  const y = linear(range, bottom, 6);
  const grid = marks.map(([number, label]) => [
    svg("line", { class: "gridline", x1: left, x2: width, y1: y(number), y2: y(number) }),
    svg("text", { x: left - 8, y: y(number) + 4, "text-anchor": "end" }, label),
  ]);
  return { left, y, grid };
}

/** Labels under a chart, as `[x, text]` from left to right. One that would touch the last is left out. */
function underneath(labels, y) {
  let taken = -Infinity;
  return labels.map(([x, text]) => {
    const half = textWidth(text) / 2;
    if (x - half < taken + 8) return null;
    taken = x + half;
    return svg("text", { x, y, "text-anchor": "middle" }, text);
  });
}
