import { wordDiff } from "../diff.js";
import { counted, dropdown, h } from "../dom.js";
import { MARKS } from "../cases/grades.js";

const MOST_PLACES = 8;

/** The top of the table: the verdict, each variant's means, and what changed between the variants. */
export function summaryView(layout, contrast, query, ask) {
  const headline = contrast.headlines[query.score];
  const board = layout.leaderboards?.[query.score];
  return [
    h("header", null, h("h3", null, layout.title), h("span.muted", null, layout.size), choices(layout, contrast, query, ask)),
    board && finding(board.is_clear ? "better" : "unclear", "★", h("strong", null, board.text), [board.evidence, ...board.axes].map((text) => h("div", null, text))),
    headline && finding(headline.verdict, MARKS[headline.verdict], h(board ? "span" : "strong", null, headline.text), h("div", null, headline.evidence)),
    contrast.alerts.map((alert) => sliceAlert(layout, alert, ask)),
    causesView(layout, query, ask),
    h("div.scroll", null, meansTable(layout, contrast, query, board)),
    layout.warnings.map((warning) => h("p.note", null, h("span.warn", null, "⚠ "), warning)),
    layout.spending && h("p.note.muted", null, layout.spending),
    sources(layout, contrast),
  ];
}

function choices(layout, contrast, query, ask) {
  const baselines = layout.contrasts.map((option) => [option, option.label]);
  const scores = layout.grades.filter((grade) => grade.kind !== "label").map(({ name }) => [name, name]);
  return h(
    "div.choices",
    null,
    baselines.length > 1 && dropdown("Baseline", baselines, contrast, (chosen) => ask({ baselines: chosen.baselines, variant: null })),
    scores.length > 1 && dropdown("Score", scores, query.score, (score) => ask({ score })),
  );
}

function finding(tone, mark, ...content) {
  return h(`div.finding.${tone}`, null, h("span.mark", null, mark), h("div.words", null, content));
}

function sliceAlert(layout, alert, ask) {
  const group = layout.groups.findIndex(([column, value]) => column === alert.column && value === alert.value);
  const show = group >= 0 && h("button.link", { onclick: () => ask({ group, finding: null, filter: "regressed", search: "" }) }, "Show these cases");
  return finding("warn", "⚠", alert.text, " ", show);
}

/** The top findings about the variants on show. Those about regressions hold for one choice of baseline. */
function causesView({ diagnosis }, query, ask) {
  if (!diagnosis || String(diagnosis.baselines ?? query.baselines) !== String(query.baselines)) return null;
  const item = (number) => {
    const { label, text, next_step, cases } = diagnosis.findings[number];
    const isOn = query.finding === number;
    const onclick = () => ask({ finding: isOn ? null : number, score: diagnosis.score, filter: "all", group: null, search: "" });
    const show = h("button.link", { onclick, "aria-pressed": isOn, "data-key": `finding${number}` }, isOn ? "Show all cases" : `Show ${counted(cases, "case")}`);
    return h("li", null, label && h("strong", null, `${label}: `), text, " ", show, h("div.muted", null, next_step));
  };
  const shown = diagnosis.top[query.variant ?? "all"].filter((number) => diagnosis.findings[number]);
  return shown.length > 0 && h("section.causes", null, h("h4", null, diagnosis.title), h("ul", null, shown.map(item)));
}

function meansTable(layout, contrast, query, board) {
  const usage = Object.keys(layout.rows[0].usage);
  const head = [
    board && h("th.number", null, "#"),
    h("th", null, "variant"),
    layout.scores.map((score) => h(score === query.score ? "th.chosen" : "th", null, score, lowerIsBetter(layout, score))),
    usage.map((name) => h("th.number", null, name)),
  ];
  const row = ({ variant, cells, usage: amounts }, { variant: position, rank, tags }) => [
    board && h("td.number.muted", null, String(rank ?? "")),
    h("th", { scope: "row" }, variant, [...tags, contrast.baselines.includes(position) && "baseline"].map((tag) => tag && h("span.tag", null, tag))),
    cells.map((cell, column) => meanCell(cell, contrast.changes[position][layout.scores[column]])),
    usage.map((name) => h("td.number", null, amounts[name], h("div.small", null, contrast.usage[position][name]))),
  ];
  const places = board?.places ?? layout.rows.map((_, variant) => ({ variant, tags: [] }));
  const folds = Boolean(board) && places.length > MOST_PLACES + 2;
  const isFolded = (place, index) => folds && index >= MOST_PLACES && !contrast.baselines.includes(place.variant) && !place.tags.includes("best for its cost");
  const body = places.map((place, index) => h("tr", { hidden: isFolded(place, index) }, row(layout.rows[place.variant], place)));
  const unfold = (event) => {
    for (const line of body) line.hidden = false;
    event.target.remove();
  };
  return [
    h("table.means", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)),
    body.some((line) => line.hidden) && h("button.link", { onclick: unfold }, `Show all ${places.length} variants`),
  ];
}

function lowerIsBetter(layout, score) {
  return layout.grades.some(({ name, sign }) => name === score && sign < 0) && h("span.tag", null, "lower is better");
}

function meanCell(cell, change) {
  const percent = (share) => `${share * 100}%`;
  const [low, mean, high] = cell.bar ?? [];
  const bar = cell.bar && [h("i", { style: { left: percent(low), width: percent(high - low) } }), h("b", { style: { left: percent(mean) } })];
  const verdict = change && h(`span.change.${change.verdict}`, { title: change.evidence }, `${MARKS[change.verdict]} ${change.text} ${change.verdict}`);
  return h(
    "td",
    null,
    h("div.mean", null, h("strong", null, cell.value), bar && h("span.bar", { title: "Mean and 95% interval" }, bar), verdict),
    h("div.small", null, [cell.interval, cell.counts].filter(Boolean).join(" · ")),
  );
}

function sources(layout, contrast) {
  const compared = contrast.baselines.some((baseline) => baseline !== null);
  const source = ({ variant, source: text }, position) => {
    const baseline = layout.rows[contrast.baselines[position]];
    const title = baseline ? `${variant}, against ${baseline.variant}` : variant;
    return h("section.card", null, h("h4", null, title), h("pre", null, baseline ? wordDiff(baseline.source, text) : text));
  };
  const cards = h("div.cards");
  const ontoggle = () => cards.hasChildNodes() || cards.append(...layout.rows.map(source));
  return h("details", { ontoggle }, h("summary", null, compared ? "What changed" : "What was run"), cards);
}
