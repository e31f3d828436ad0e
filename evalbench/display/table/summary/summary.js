import { withFacet } from "../cases/controls.js";
import { MARKS } from "../cases/scores.js";
import { contrastIndex } from "../cases/traits.js";
import { wordDiff } from "../diff.js";
import { counted, dropdown, h } from "../dom.js";
import { effectsChart, leaderboardTable, meansTable } from "./means.js";

/**
 * The top of the table: the verdict and each variant's means. The findings and the sources are folded.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Ask} ask
 * @param {boolean} showsCauses
 */
export function summaryView(layout, query, ask, showsCauses) {
  const contrast = layout.contrasts[contrastIndex(layout, query)];
  const board = layout.leaderboards[query.score ?? ""];
  const means = board ? leaderboardTable(layout, contrast, query, board) : meansTable(layout, contrast, query);
  return [
    h(
      "header",
      null,
      h("h3", null, layout.title),
      h("span.muted", null, layout.size),
      choices(layout, contrast, query, ask),
    ),
    contrast.headlines[query.score ?? ""]?.map(({ verdict, text, evidence }) =>
      finding(verdict, MARKS[verdict], h("strong", null, text), h("div", null, evidence)),
    ),
    contrast.alerts.map((alert) => sliceAlert(layout, alert, ask)),
    h("div.scroll", null, means),
    board && effectsChart(board),
    layout.warnings.map((warning) => h("p.note", null, h("span.warn", null, "⚠ "), warning)),
    layout.notes.map((note) => h("p.note.muted", null, note)),
    causesView(layout, query, ask, showsCauses),
    sources(layout, contrast),
  ];
}

/**
 * @param {Layout} layout
 * @param {Contrast} contrast
 * @param {Query} query
 * @param {Ask} ask
 */
function choices(layout, contrast, query, ask) {
  const baselines = layout.contrasts.map((option) => [option, option.label]);
  const scores = layout.grades.filter((score) => score.hasMean).map(({ name }) => [name, name]);
  return h(
    "div.choices",
    null,
    baselines.length > 1 &&
      dropdown("Baseline", baselines, contrast, (chosen) =>
        ask({ baselines: chosen.baselines, variant: null, facets: withFacet(query, "Finding", null) }),
      ),
    scores.length > 1 && dropdown("Score", scores, query.score, (score) => ask({ score })),
  );
}

/**
 * @param {string} tone
 * @param {string} mark
 */
function finding(tone, mark, ...content) {
  return h(`div.finding.${tone}`, null, h("span.mark", null, mark), h("div.words", null, content));
}

/**
 * An alert is about the primary score and one variant, whatever the controls are set to.
 * @param {Layout} layout
 * @param {SliceAlert} alert
 * @param {Ask} ask
 */
function sliceAlert(layout, alert, ask) {
  const facet = layout.facets.find(
    ({ column, label }) => column === alert.column && label === `${column}: ${alert.value}`,
  );
  const variant = layout.rows.length > 2 ? alert.variant : layout.query.variant;
  const show = (name) =>
    ask({ score: layout.query.score, variant, facets: { Slice: name }, filter: "regressed", search: "" });
  return finding(
    "warn",
    "⚠",
    alert.text,
    " ",
    facet && h("button.link", { onclick: () => show(facet.name) }, "Show these cases"),
  );
}

/**
 * The top findings about the variants on show. Those about regressions hold for one choice of baseline.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Ask} ask
 * @param {boolean} open
 */
function causesView(layout, query, ask, open) {
  const { diagnosis } = layout;
  if (!diagnosis || String(diagnosis.baselines ?? query.baselines) !== String(query.baselines)) return null;
  const item = (name) => {
    const { label, text, next_step, cases } = diagnosis.findings[name];
    const isOn = query.facets.Finding === name;
    const onclick = () =>
      ask({ facets: isOn ? {} : { Finding: name }, score: diagnosis.score, filter: "all", search: "" });
    const show = h(
      "button.link",
      { onclick, "aria-pressed": isOn, "data-key": name },
      isOn ? "Show every case" : `Show ${counted(cases, "case")}`,
    );
    return h("li", null, label && h("strong", null, `${label}: `), text, " ", show, h("div.muted", null, next_step));
  };
  const shown = diagnosis.top[query.variant ?? "all"].filter((name) => name in diagnosis.findings);
  if (!shown.length) return null;
  const first = layout.facets.find(({ name }) => name === shown[0])?.label;
  const summary = h("summary", null, h("strong", null, diagnosis.title), " ", h("span.first", null, first));
  return h("details.causes", { open }, summary, h("ul", null, shown.map(item)));
}

/**
 * @param {Layout} layout
 * @param {Contrast} contrast
 */
function sources(layout, contrast) {
  const compared = contrast.baselines.some((baseline) => baseline !== null);
  const source = ({ variant, source: text }, position) => {
    const baseline = layout.rows[contrast.baselines[position] ?? -1];
    const title = baseline ? `${variant}, against ${baseline.variant}` : variant;
    return h(
      "section.card",
      null,
      h("h4", null, title),
      h("pre", null, baseline ? wordDiff(baseline.source, text) : text),
    );
  };
  const cards = h("div.cards");
  const ontoggle = () => cards.hasChildNodes() || cards.append(...layout.rows.map(source));
  return h("details", { ontoggle }, h("summary", null, compared ? "What changed" : "What was run"), cards);
}
