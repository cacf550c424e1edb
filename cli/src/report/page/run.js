// The run as a whole: the chosen variant's path through the plan, the time, and the source.

const plan = document.querySelector(".plan");
const boxes = [...plan.querySelectorAll(".card")].map((element) => ({
  element,
  units: element.dataset.units.split(" ").filter(Boolean).map(Number),
}));
const pathLegend = [...plan.querySelectorAll(":scope > text")].find(
  (text) => text.textContent === "the winner's path",
);
const arrows = [...plan.querySelectorAll(".edge")];

/** The ids of the boxes that hold any of these units, and of the outputs that those make. */
function boxesOf(units) {
  const ids = new Set(
    boxes.filter((box) => box.units.some((unit) => units.has(unit))).map((box) => box.element.id),
  );
  for (const {
    dataset: { from, to },
  } of arrows)
    if (ids.has(from) && to.startsWith("output")) ids.add(to);
  return ids;
}

function lightPath(board, row) {
  const { paths, places } = board.paths;
  const lit = boxesOf(new Set(paths[places[board.variants[row]]]));
  // Only what other variants need fades. The rest of the run is no variant's path.
  board.boxes ??= boxesOf(new Set(paths.flat()));
  const light = (element, ...ids) => {
    element.toggleAttribute(
      "data-lit",
      ids.every((id) => lit.has(id)),
    );
    element.classList.toggle("aside", !ids.every((id) => board.boxes.has(id)));
  };
  plan.classList.add("tracing");
  if (pathLegend)
    pathLegend.textContent = row === board.winner ? "the winner's path" : "the chosen path";
  for (const { element } of boxes) light(element, element.id);
  for (const arrow of arrows) light(arrow, arrow.dataset.from, arrow.dataset.to);

  const values = new Map(board.values(row));
  for (const pill of plan.querySelectorAll("[data-axis]")) {
    const value = lit.has(pill.parentNode.id) ? values.get(pill.dataset.axis) : undefined;
    const [rect, text] = pill.children;
    text.textContent = fitted(value ?? "", Number(pill.dataset.room), "bold 11px");
    const width = textWidth(text.textContent, "bold 11px") + 16;
    rect.setAttribute("width", width);
    text.setAttribute("x", rect.x.baseVal.value + width / 2);
    pill.setAttribute("visibility", value === undefined ? "hidden" : "visible");
  }
}

/** The bar that stays above the plan, so that variants can be stepped through while it is in view. */
function tracePaths(board) {
  const bar = document.getElementById("chosen");
  bar.replaceChildren();
  const stepper = (label, by) =>
    html(
      "button",
      {
        type: "button",
        "aria-label": by < 0 ? "better" : "worse",
        onclick: () => board.choose(board.chosen + by),
      },
      label,
    );
  const [better, worse, name, values, outcome] = [
    stepper("↑", -1),
    stepper("↓", 1),
    html("b"),
    html("div", { class: "chips" }),
    html("span", { class: "hint" }),
  ];
  if (board.rows.length > 1) bar.append(better, worse, name, values, outcome);
  board.follow((row) => {
    [better.disabled, worse.disabled] = [row === 0, row === board.rows.length - 1];
    name.textContent =
      row === board.winner
        ? "The winner"
        : board.ranks[row]
          ? `Rank ${whole(board.ranks[row])}`
          : "Failed";
    values.replaceChildren(...chips(board, row).children);
    outcome.textContent = board.errors[row] === null ? board.outcome(row) : "";
    lightPath(board, row);
  });
}

function timeSection() {
  const MOST = 10;
  const sum = (items) => items.reduce((seconds, item) => seconds + item.seconds, 0);
  const all = sum(run.spent);
  const longest = (items, label) => {
    const sorted = items.toSorted((a, b) => b.seconds - a.seconds);
    const rest = sorted.length > MOST + 1 ? sorted.splice(MOST) : [];
    const rows = sorted.map((item) => [label(item), item.seconds]);
    if (rest.length > 0) rows.push([counted(rest.length, "other"), sum(rest)]);
    const words = (seconds) => [
      duration(seconds),
      html("span", { class: "faint" }, ` ${Math.round((100 * seconds) / (all || 1))}%`),
    ];
    return bars(rows.map(([name, seconds]) => [name, seconds, words(seconds)]));
  };
  const ran = run.spent.filter((box) => !box.is_cached);
  const steps = [...Map.groupBy(ran, (box) => box.step)].map(([step, own]) => ({
    step,
    seconds: sum(own),
  }));
  const link = (box) =>
    html(
      "a",
      { href: `#unit_${box.unit}` },
      html("b", {}, box.step),
      ` ${box.label} `,
      html("span", { class: "faint" }, `#${box.unit}`),
    );
  const cached = run.spent.length - ran.length;
  const hint =
    `${duration(run.seconds)} in all; ${duration(all)} in tasks, summed over ${counted(run.slots, "slot")}` +
    (cached > 0 ? `; ${counted(cached, "box", "boxes")} came from the cache` : "");
  return section(
    "time",
    "Where the time went",
    hint,
    ran.length > 0 &&
      html(
        "div",
        { class: "grid" },
        card(
          html("h3", {}, "By step"),
          longest(steps, (item) => item.step),
        ),
        card(html("h3", {}, "By box of the plan"), longest(ran, link)),
      ),
  );
}

const TOKENS = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"""[^]*?"""|"[^"]*"|'[^']*')/,
    /`[^`]*`/,
    /(?<swept>\b(?:sweep|range|linspace|logspace|subsets|leave_one_out)(?=\()|\$\w+)/,
    /(?<step>(?<=[^|]\| *)[a-z_]+|^param\b|\b(?:read|load)(?=\())/,
  ]
    .map((token) => token.source)
    .join("|"),
  "gm",
);

function highlighted(text) {
  const code = html("pre", {}, html("span"));
  const put = (kind, piece) =>
    piece.split("\n").forEach((part, at) => {
      if (at > 0) code.append("\n", html("span"));
      code.lastChild.append(kind ? html("span", { class: kind }, part) : part);
    });
  let done = 0;
  for (const token of text.matchAll(TOKENS)) {
    put(null, text.slice(done, token.index));
    put(
      Object.keys(token.groups).find((kind) => token.groups[kind]),
      token[0],
    );
    done = token.index + token[0].length;
  }
  put(null, text.slice(done));
  return code;
}

const sourceSection = () =>
  section(
    "source",
    "Source",
    "",
    run.sources.map(([name, text]) => card(html("h3", {}, name), highlighted(text.trimEnd()))),
  );
