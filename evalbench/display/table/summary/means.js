import { MARKS } from "../cases/scores.js";
import { h } from "../dom.js";

const MOST_PLACES = 8;

/**
 * Each variant's means. Of a long leaderboard, the rest is folded.
 * @param {Layout} layout
 * @param {Contrast} contrast
 * @param {Query} query
 * @param {Leaderboard | undefined} board
 */
export function meansTable(layout, contrast, query, board) {
  const usage = Object.keys(layout.rows[0].usage);
  const head = [
    board && h("th.number", null, "#"),
    h("th", null, "variant"),
    layout.scores.map((score) =>
      h(score === query.score ? "th.chosen" : "th", null, score, lowerIsBetter(layout, score)),
    ),
    usage.map((name) => h("th.number", null, name)),
  ];
  const row = ({ variant, cells, usage: amounts }, { variant: position, rank, tags }) => [
    board && h("td.rank.number.muted", null, String(rank ?? "")),
    h(
      "th",
      { scope: "row" },
      variant,
      [...tags, contrast.baselines.includes(position) && "baseline"].map((tag) => tag && h("span.tag", null, tag)),
    ),
    layout.scores.map((score, column) =>
      meanCell(layout, query, score, cells[column], contrast.changes[position][score]),
    ),
    usage.map((name) =>
      h(
        "td.number",
        null,
        h("div.caption", null, name),
        amounts[name],
        h("div.small", null, contrast.usage[position][name]),
      ),
    ),
  ];
  const places = board?.places ?? layout.rows.map((_, variant) => ({ variant, rank: null, tags: [] }));
  const folds = Boolean(board) && places.length > MOST_PLACES + 2;
  const isFolded = (place, index) => folds && index >= MOST_PLACES && !contrast.baselines.includes(place.variant);
  const body = places.map((place, index) =>
    h("tr", { hidden: isFolded(place, index) }, row(layout.rows[place.variant], place)),
  );
  const unfold = (event) => {
    for (const line of body) line.hidden = false;
    event.target.remove();
  };
  return [
    h(
      board ? "table.means.ranked" : "table.means",
      null,
      h("thead", null, h("tr", null, head)),
      h("tbody", null, body),
    ),
    body.some((line) => line.hidden) && h("button.link", { onclick: unfold }, `Show all ${places.length} variants`),
  ];
}

/**
 * @param {Layout} layout
 * @param {string} score
 */
function lowerIsBetter(layout, score) {
  return layout.grades.some(({ name, sign }) => name === score && sign < 0) && h("span.tag", null, "lower is better");
}

/**
 * @param {Layout} layout
 * @param {Query} query
 * @param {string} score
 * @param {Cell} cell
 * @param {Verdict | undefined} change
 */
function meanCell(layout, query, score, cell, change) {
  const caption = h("div.caption", null, score);
  if (layout.grades.some(({ name, kind }) => name === score && kind === "label")) {
    return h(
      "td.shares",
      null,
      caption,
      cell.value.split(" · ").map((share) => [h("span.badge", null, share), " "]),
      h("div.small", null, cell.counts),
    );
  }
  const percent = (share) => `${share * 100}%`;
  const [low, mean, high] = cell.bar ?? [0, 0, 0];
  const bar = cell.bar && [
    h("i", { style: { left: percent(low), width: percent(high - low) } }),
    h("b", { style: { left: percent(mean) } }),
  ];
  const verdict =
    change &&
    h(
      `span.change.${change.verdict}`,
      { title: change.evidence },
      `${MARKS[change.verdict]} ${change.text} ${change.verdict}`,
    );
  return h(
    score === query.score ? "td.chosen" : "td",
    null,
    caption,
    h(
      "div.mean",
      null,
      h("strong", null, cell.value),
      bar && h("span.bar", { title: "Mean and 95% interval" }, bar),
      verdict,
    ),
    h("div.small", null, [cell.interval, cell.counts].filter(Boolean).join(" · ")),
  );
}
