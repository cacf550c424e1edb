// What the winner predicted, and what it learned.

function confusion({ target, classes, others, counts, right }) {
  const labels = others > 0 ? [...classes, counted(others, "other")] : classes;
  const totals = counts.map((row) => row.reduce((sum, count) => sum + count, 0));
  const all = totals.reduce((sum, count) => sum + count, 0);
  const table = matrix({ name: "predicted", labels }, { name: "true", labels }, 260, (x, y) => {
    const [count, share] = [counts[y][x], counts[y][x] / (totals[y] || 1)];
    const tip = `true ${labels[y]}, predicted ${labels[x]}\n${counted(count, "row")}, ${percent(share)} of its class`;
    const attributes = { onpointermove: (event) => showTip(event, tip), onpointerleave: hideTip };
    const words = count > 0 || labels.length <= 4 ? whole(count) : "";
    const detail = labels.length <= 4 && html("div", { style: "opacity:0.75" }, percent(share));
    // Mistakes are few, and would not show on a straight scale.
    return shaded(x === y ? share : 0.8 * Math.sqrt(share), x === y ? "" : "wrong", attributes, [
      words,
      detail,
    ]);
  });
  const hint = `${target}: ${whole(right)} of ${counted(all, "held-out prediction")} are right`;
  return section("predictions", "The winner's confusion matrix", hint, card(table));
}

function residuals({ target, rows, points, bins, reach, mean }) {
  const [HEIGHT, HISTOGRAM] = [320, 56];
  const plot = chart(HEIGHT, "residuals against predictions", (width) => {
    const [bottom, right] = [HEIGHT - 42, width - HISTOGRAM - 10];
    const { left, y, grid } = upright(padded([-reach, reach], 0.03), right, bottom);
    const range = padded(extent(points.map(([predicted]) => predicted)));
    const x = linear(range, left, right);
    const [fullest, step] = [Math.max(...bins), (y(-reach) - y(reach)) / bins.length];
    const bin = (count, at) =>
      svg("rect", {
        class: "bin",
        x: right + 10,
        y: y(-reach) - (at + 1) * step,
        width: (HISTOGRAM * count) / fullest,
        height: Math.max(step - 1, 1),
      });
    return [
      grid,
      underneath(
        ticks(range, 6).map(([value, label]) => [x(value), label]),
        bottom + 18,
      ),
      svg(
        "text",
        { x: (left + right) / 2, y: HEIGHT - 4, "text-anchor": "middle" },
        fitted(`predicted ${target}`, right - left),
      ),
      svg("path", {
        class: "dots",
        "stroke-width": points.length > 600 ? 3.5 : 5,
        opacity: 0.7,
        d: dots(points.map(([p, r]) => [x(p), y(r)])),
      }),
      svg("line", { class: "zero", x1: left, x2: right, y1: y(0), y2: y(0) }),
      bins.map(bin),
    ];
  });
  const drawn = points.length < rows ? `; ${whole(points.length)} are drawn` : "";
  const hint = `true less predicted, on ${counted(rows, "held-out row")}; mean ${rounded(mean, 3)}${drawn}`;
  return rows > 0 && section("predictions", "The winner's residuals", hint, card(plot));
}

function clusters({ sizes }) {
  const MOST = 15;
  const all = sizes.reduce((sum, [, size]) => sum + size, 0);
  const shown = sizes.length > MOST ? sizes.toSorted((a, b) => b[1] - a[1]).slice(0, MOST) : sizes;
  const hint = `${counted(all, "row")}${sizes.length > MOST ? `; the largest ${MOST} of ${whole(sizes.length)}` : ""}`;
  return section(
    "predictions",
    "The winner's clusters",
    hint,
    card(bars(shown.map(([cluster, size]) => [`cluster ${cluster}`, size, whole(size)]))),
  );
}

function features({ figure, groups, all_groups, all_features }) {
  const shown = groups[0]?.rows.length ?? 0;
  const which = figure === "centre" ? "that differ most" : "largest";
  const hint = [
    `${figure}s, fitted on all rows`,
    shown < all_features && `the ${shown} ${which} of ${whole(all_features)}`,
    groups.length < all_groups && `the first ${groups.length} of ${whole(all_groups)} groups`,
  ]
    .filter(Boolean)
    .join("; ");
  const barsOf = (rows) => rows.map(([feature, value]) => [feature, value, rounded(value, 3)]);
  const all = barsOf(groups.flatMap((group) => group.rows));
  const group = ({ name, rows }) =>
    html(
      "div",
      {},
      name !== "" && html("h3", { class: "cut", title: name }, name),
      bars(barsOf(rows), all),
    );
  return section(
    "features",
    "The winner's features",
    hint,
    card(html("div", { class: "groups" }, groups.map(group))),
  );
}

function winnerSections(board) {
  const { predictions, features: learned } = board;
  const parts = [
    predictions && { confusion, residuals, clusters }[predictions.kind](predictions),
    learned && features(learned),
  ];
  const isLarge = learned?.groups.length > 2 || predictions?.classes?.length > 14;
  return html("div", { class: !isLarge && "pair" }, parts);
}
