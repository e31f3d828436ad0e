import { MARKS } from "../cases/scores.js";
import { h } from "../dom.js";

const MOST_PLACES = 8;

/**
 * Each variant's means, and its changes from the baseline.
 * @param {Layout} layout
 * @param {Contrast} contrast
 * @param {Query} query
 */
export function meansTable(layout, contrast, query) {
  const line = (row, variant) => [
    h(
      "th",
      { scope: "row" },
      row.variant,
      contrast.baselines.includes(variant) && h("span.tag", null, "baseline"),
      row.note && h("div.small", null, row.note),
    ),
    layout.scores.map((name, at) => meanCell(layout, name, row.cells[at], contrast.changes[variant][name])),
    usageCells(row, contrast.usage[variant]),
  ];
  const scores = layout.scores.map((score) => scoreHead(layout, query, score));
  const head = [h("th", null, "variant"), scores, usageHeads(layout)];
  const body = layout.rows.map((row, variant) => h("tr", null, line(row, variant)));
  return h("table.means", null, h("thead", null, h("tr", null, head)), h("tbody", null, body));
}

/**
 * A line for each variant, by rank. Of a long one, the rest is folded.
 * @param {Layout} layout
 * @param {Contrast} contrast
 * @param {Query} query
 * @param {Leaderboard} board
 */
export function leaderboardTable(layout, contrast, query, { places, axes }) {
  const names = axes.length ? axes : ["variant"];
  const chosen = layout.scores.indexOf(query.score ?? "");
  const others = [...layout.scores.keys()].filter((at) => at !== chosen);
  // A grid's first variant is just one of its corners, so changes from that mean little.
  const isCorner = places.some(({ variant, values }) => values.length && contrast.baselines.includes(variant));
  const against = (!isCorner || contrast !== layout.contrasts[0]) && `against ${contrast.label}`;
  const head = [
    h("th.number", null, "#"),
    names.map((name) => h("th", null, name)),
    scoreHead(layout, query, layout.scores[chosen]),
    against && h("th", null, against),
    others.map((at) => scoreHead(layout, query, layout.scores[at])),
    usageHeads(layout),
  ];
  const line = ({ variant, rank, tags, values }) => {
    const row = layout.rows[variant];
    const cell = row.cells[chosen];
    const change = (at) => (against ? contrast.changes[variant][layout.scores[at]] : null);
    const labels = [...tags, against && contrast.baselines.includes(variant) && "baseline"].filter(Boolean);
    const tagged = labels.map((tag) => h("span.tag", null, tag));
    const gaps = (cell) => cell.has_gaps && h("div.small", null, cell.counts);
    const loss = (at) => change(at)?.verdict === "worse" && changeView(change(at));
    return [
      h("td.rank.number.muted", null, String(rank ?? "")),
      h(values.length ? "th.whole" : "th", { scope: "row", colspan: names.length }, row.variant),
      values.map((value) => h("td.axis", null, value)),
      h("td.chosen", { title: `95% interval ${cell.interval} · ${cell.counts}` }, meanView(cell, tagged), gaps(cell)),
      against && h("td.against", { "data-against": against }, changeView(change(chosen))),
      others.map((at) => h("td.other", null, row.cells[at].value, " ", loss(at), gaps(row.cells[at]))),
      usageCells(row, {}),
    ];
  };
  const folds = places.length > MOST_PLACES + 2;
  const isKept = ({ variant }) => variant === query.variant || (against && contrast.baselines.includes(variant));
  const isFolded = (place, index) => folds && index >= MOST_PLACES && !isKept(place);
  const body = places.map((place, index) => h("tr", { hidden: isFolded(place, index) }, line(place)));
  const unfold = (event) => {
    for (const row of body) row.hidden = false;
    event.target.remove();
  };
  return [
    h("table.means.ranked", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)),
    body.some((row) => row.hidden) && h("button.link", { onclick: unfold }, `Show all ${places.length} variants`),
  ];
}

/**
 * What each value of a grid's axes does on average, on one scale.
 * @param {Leaderboard} board
 */
export function effectsChart({ effects }) {
  const row = (effect, at) => [
    h("span.muted", null, effect.axis !== effects[at - 1]?.axis && effect.axis),
    h("span", null, effect.value, h("span.muted", null, ` against ${effect.first}`)),
    h(`span.bar.${effect.verdict}`, { title: "Change and 95% interval" }, barParts(effect.bar)),
    changeView(effect),
  ];
  return effects.length > 0 && h("section.effects", null, h("h4", null, "On average"), effects.map(row));
}

function changeView(change) {
  if (!change) return null;
  return h(`span.change.${change.verdict}`, { title: change.evidence }, `${MARKS[change.verdict]} ${change.text}`);
}

/** @param {Cell} cell */
function meanView(cell, remark) {
  const bar = cell.bar && h("span.bar", null, barParts(cell.bar));
  return h("div.mean", null, h("strong", null, cell.value), bar, remark);
}

/** @param {number[]} shares */
function barParts([low, middle, high]) {
  const percent = (share) => `${share * 100}%`;
  return [
    h("i", { style: { left: percent(low), width: percent(high - low) } }),
    h("b", { style: { left: percent(middle) } }),
  ];
}

/**
 * @param {Layout} layout
 * @param {Query} query
 * @param {string} score
 */
function scoreHead(layout, query, score) {
  const isLoss = layout.grades.some(({ name, sign }) => name === score && sign < 0);
  return h(score === query.score ? "th.chosen" : "th", null, score, isLoss && h("span.tag", null, "lower is better"));
}

/** @param {Layout} layout */
function usageHeads(layout) {
  return Object.keys(layout.rows[0].usage).map((name) => h("th.number", null, name));
}

/** @param {VariantRow} row */
function usageCells(row, changes) {
  return Object.entries(row.usage).map(([name, amount]) =>
    h("td.number.usage", null, h("div.caption", null, name), amount, h("div.small", null, changes[name])),
  );
}

/**
 * @param {Layout} layout
 * @param {string} score
 * @param {Cell} cell
 */
function meanCell(layout, score, cell, change) {
  const shares = () => cell.value.split(" · ").map((share) => [h("span.badge", null, share), " "]);
  const isLabel = layout.grades.some(({ name, hasMean }) => name === score && !hasMean);
  return h(
    isLabel ? "td.shares" : "td",
    null,
    h("div.caption", null, score),
    isLabel ? shares() : meanView(cell, changeView(change)),
    h("div.small", null, [cell.interval, cell.counts].filter(Boolean).join(" · ")),
  );
}
