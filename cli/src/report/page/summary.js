// A table of scores, and what is said of it before any chart. A "row" is a variant's place in the
// table, best first.

class Board {
  constructor(data) {
    Object.assign(this, data);
    this.rows = this.variants.map((_, row) => row);
    this.metric = this.metrics[0];
    this.scored = this.rows.filter((row) => this.metric.means[row] !== null);
    this.chosen = this.winner;
    this.listeners = [];
    for (const metric of this.metrics) metric.show = this.wording(metric);
    for (const axis of this.axes) axis.levels = this.levels(axis);
  }

  /** Four digits of the winner's score, or up to two more if that tells the leaders apart. Every row
   * has as many decimals, so that they line up. */
  wording(metric) {
    const size = Math.abs(metric.means[this.winner] ?? 1) || 1;
    const least = Math.max(0, 3 - Math.floor(Math.log10(size)));
    if (least > 8) return (score) => rounded(score);
    const leaders = this.scored.slice(0, 10).map((row) => metric.means[row]);
    const apart = (decimals) => new Set(leaders.map((score) => score.toFixed(decimals))).size;
    const decimals = [least, least + 1, least + 2].find(
      (decimals) => 2 * apart(decimals) > apart(least + 2),
    );
    const format = new Intl.NumberFormat("en-US", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
    });
    return (score) => (Math.abs(score) >= 1e9 ? rounded(score) : format.format(score));
  }

  /** An axis' values in order, each with the rows that have it, best first. */
  levels(axis) {
    const read = this.rows.filter((row) => axis.labels[row] !== null);
    const groups = [...Map.groupBy(read, (row) => axis.labels[row]).values()];
    const place = (rows) =>
      axis.numbers?.[rows[0]] ?? extent(rows.map((row) => this.variants[row]))[0];
    const levels = groups.map((rows) => ({
      rows,
      place: place(rows),
      label: this.value(axis, rows[0]),
    }));
    return levels.sort((a, b) => a.place - b.place);
  }

  value(axis, row) {
    const [label, number] = [axis.labels[row], axis.numbers?.[row]];
    return label !== null && axis.numbers && /[.e]/.test(label) ? rounded(number) : label;
  }

  values(row) {
    return this.axes
      .filter((axis) => axis.labels[row] !== null)
      .map((axis) => [axis.name, this.value(axis, row), axis.labels[row]]);
  }

  deviation(metric, row) {
    const folds = metric.folds[row];
    return Math.sqrt(
      folds.reduce((sum, score) => sum + (score - metric.means[row]) ** 2, 0) / folds.length,
    );
  }

  isShort(row) {
    return this.rounds_short[row] > 0;
  }

  /** A variant's score, or why it has none that counts. */
  outcome(row) {
    if (this.errors[row] !== null) return `failed: ${this.errors[row]}`;
    const score = `${this.metric.name} ${this.metric.show(this.metric.means[row])}`;
    return this.isShort(row) ? `${score} when the search dropped it` : score;
  }

  describe(row) {
    return [
      this.outcome(row),
      ...this.values(row).map(([name, value]) => `${name} = ${value}`),
    ].join("\n");
  }

  choose(row) {
    this.chosen = row;
    for (const listener of this.listeners) listener(row);
  }

  /** Calls `listener` with the chosen row, now and whenever it changes. */
  follow(listener) {
    this.listeners.push(listener);
    listener(this.chosen);
  }
}

const chips = (board, row) =>
  html(
    "div",
    { class: "chips" },
    board
      .values(row)
      .map(([name, value, exact]) =>
        html("span", { class: "chip", title: exact }, `${name} = `, html("b", {}, value)),
      ),
  );

function summary(board) {
  const { winner, metrics } = board;
  const figure = (metric, at) =>
    metric.means[winner] !== null &&
    html(
      "div",
      {},
      html("p", { class: "eyebrow" }, metric.name),
      html(
        "p",
        { class: at === 0 ? "figure" : "figure lesser" },
        metric.show(metric.means[winner]),
        metric.folds[winner].length > 1 &&
          html("small", {}, ` ± ${metric.show(board.deviation(metric, winner))}`),
      ),
    );
  const how =
    winner === 0
      ? `Best of ${whole(board.rows.length)}`
      : `Taken by best, in row ${whole(winner + 1)}`;
  const values =
    board.rows.length > 1 &&
    html("div", { class: "values" }, html("p", { class: "eyebrow" }, how), chips(board, winner));
  const [first, ...others] = metrics.map(figure);
  return [
    html("div", { class: "card summary", id: "summary" }, first, values, others),
    edgeNotice(board),
    failureNotice(board),
  ];
}

/** The winner's value is the least or the greatest of an axis of numbers. */
function edgeNotice(board) {
  const { winner, metric } = board;
  const sentences = board.axes
    .filter((axis) => axis.numbers && axis.levels.length > 1)
    .flatMap((axis) => {
      const { levels } = axis;
      const at = levels.findIndex((level) => level.rows.includes(winner));
      if (at !== 0 && at !== levels.length - 1) return [];
      const isTied = (level, other) =>
        other !== at && metric.means[level.rows[0]] === metric.means[winner];
      const tie = levels.find(isTied);
      const among = `${at === 0 ? "lowest" : "highest"} of the ${whole(levels.length)} values tried`;
      return [
        `${axis.name} = ${levels[at].label} is the ${among}${tie ? `, though ${tie.label} scores the same` : ""}.`,
      ];
    });
  const lead = "The winner lies at the edge of a swept range.";
  return (
    sentences.length > 0 &&
    notice("edge", lead, `${sentences.join(" ")} If there are values beyond, try them.`)
  );
}

function failureNotice(board) {
  const errors = board.errors.filter((error) => error !== null);
  const more = new Set(errors).size > 1 ? " (the leaderboard has the other reasons)" : "";
  return (
    errors.length > 0 &&
    notice("bad", `${counted(errors.length, "variant")} failed.`, errors[0] + more)
  );
}
