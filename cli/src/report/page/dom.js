// Elements and words. Users' text only ever enters the page as text nodes and attribute values.

const run = JSON.parse(document.getElementById("data").textContent);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== false) element.append(child);
  }
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(
    document.createElementNS(document.querySelector("svg").namespaceURI, tag),
    attributes,
    children,
  );

function replaceChildren(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

const section = (id, title, hint, ...content) =>
  html(
    "section",
    { id },
    html("div", { class: "heading" }, html("h2", {}, title), html("span", { class: "hint" }, hint)),
    content,
  );

const card = (...content) => html("div", { class: "card" }, content);

const notice = (kind, lead, text) =>
  html("p", { class: `notice ${kind}` }, html("b", {}, lead), " ", text);

const whole = (number) => number.toLocaleString("en-US");
const counted = (number, noun, nouns = `${noun}s`) =>
  `${whole(number)} ${number === 1 ? noun : nouns}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** A number to so many significant digits, without an exponent unless it is far from 1. */
function rounded(number, digits = 4) {
  const size = Math.abs(number);
  if (size === 0) return "0";
  if (size >= 1e9 || size < 1e-4) return number.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  if (size >= 10 ** digits) return whole(Math.round(number));
  return String(Number(number.toPrecision(digits)));
}

const duration = (seconds) =>
  seconds < 1 ? `${rounded(seconds * 1000, 2)} ms` : `${rounded(seconds, 3)} s`;

function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

const hideTip = (event) => showTip(event, "");

/** Bars from a common zero. A row is a label, an amount, and the amount in words. */
function bars(rows, scaleFor = rows) {
  const [least, most] = extent([0, ...scaleFor.map((row) => row[1])]);
  const share = (amount) => `${(100 * amount) / (most - least || 1)}%`;
  return html(
    "div",
    { class: "bars" },
    rows.map(([label, amount, words]) => [
      html("span", { class: "cut", title: label.textContent ?? label }, label),
      html(
        "span",
        { class: "track" },
        html("i", {
          class: amount < 0 && "against",
          style: `left:${share(Math.min(amount, 0) - least)};width:${share(Math.abs(amount))}`,
        }),
      ),
      html("span", { class: "amount" }, words),
    ]),
  );
}

/** A table of shaded cells. `across` and `down` each have a `name` and `labels`, and a
 * few rows together are about `tall` pixels high. */
function matrix(across, down, tall, cell) {
  const longest = (labels) => Math.max(...labels.map((label) => label.length));
  const isDense = Math.max(across.labels.length, down.labels.length) > 14;
  const isUpright = across.labels.length > 4 && longest(across.labels) > (isDense ? 4 : 8);
  const height = Math.max(isDense ? 15 : 26, Math.min(tall / 2.4, tall / down.labels.length));
  const side = Math.min(130, 16 + 7.5 * Math.max(longest(down.labels), down.name.length));
  const widthAt = (each) => `${side + each * across.labels.length}px`;
  const top = (label) =>
    html(
      "th",
      { scope: "col", title: label, class: isUpright && "upright" },
      html("span", {}, label),
    );
  return html(
    "div",
    { class: "matrix-frame" },
    html(
      "table",
      {
        class: isDense ? "matrix dense" : "matrix",
        style: `min-width:${widthAt(14)};max-width:${widthAt(across.labels.length > 5 ? 72 : 150)}`,
      },
      html(
        "tr",
        {},
        html("td", { style: `width:${side}px` }),
        html(
          "th",
          { class: "name", colspan: across.labels.length, title: across.name },
          across.name,
        ),
      ),
      html(
        "tr",
        {},
        html("th", { class: "name upright", scope: "row", title: down.name }, down.name),
        across.labels.map(top),
      ),
      down.labels.map((label, y) =>
        html(
          "tr",
          { style: `height:${height}px` },
          html("th", { scope: "row", title: label }, label),
          across.labels.map((_, x) => cell(x, y)),
        ),
      ),
    ),
  );
}

/** A cell of a matrix, with a depth of colour from 0 to 1. */
const shaded = (depth, kind, attributes, text) =>
  html(
    "td",
    {
      class: `shaded ${depth > 0.6 ? "deep" : ""} ${kind}`,
      style: `--depth:${(100 * depth).toFixed(0)}%`,
      ...attributes,
    },
    text,
  );
