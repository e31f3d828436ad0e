import { conversationSize, noAnswer, openingLine } from "../trace/chat.js";
import { dropdown, h, segments, thousands } from "../dom.js";
import { changeBadge, gainOf, gradeBadge, gradeIndex, meanGrade } from "./grades.js";
import { mediaIn, withMedia } from "../media.js";

const LONGEST_PREVIEW = 400;

export function filterButtons(layout, query, counts, ask) {
  const compared = query.score !== null && query.baselines.some((baseline) => baseline !== null);
  const offered = { all: true, regressed: compared, improved: compared, failed: true, flaky: layout.repeats > 1 && query.score !== null };
  const options = Object.keys(offered)
    .filter((name) => offered[name])
    .map((name) => [name, name[0].toUpperCase() + name.slice(1), h("span.count", null, thousands(counts[name]))]);
  return segments("Show", options, query.filter, (filter) => ask({ filter }));
}

export function listChoices(layout, query, ask) {
  const compared = query.baselines.some((baseline) => baseline !== null);
  const variants = layout.rows.map(({ variant }, position) => [position, variant]);
  const groups = layout.groups.map(([column, value], position) => [position, `${column}: ${value}`]);
  const orders = [
    ...(compared ? [["drop", "regressions first"], ["gain", "improvements first"]] : []),
    ["lowest", "worst score"],
    ["data", "data order"],
  ];
  return [
    variants.length > 2 && dropdown("Variant", [[null, "all"], ...variants], query.variant, (variant) => ask({ variant, finding: null })),
    groups.length > 0 && dropdown("Slice", [[null, "all"], ...groups], query.group, (group) => ask({ group })),
    query.score !== null && dropdown("Sort", orders, query.sort, (sort) => ask({ sort })),
  ];
}

/** The positions of the variants on show: all of them, or one beside its baseline. */
export function shownVariants(layout, query) {
  if (query.variant === null) return [...layout.rows.keys()];
  return [query.baselines[query.variant], query.variant].filter((variant) => variant !== null);
}

/** The repeat that best shows why a case stands out: its worst, or a baseline's best. */
export function tellingRepeat(layout, trials, grade, isBaseline) {
  if (grade < 0) return 0;
  const badness = trials.map((trial) => meanGrade([trial], grade) * layout.grades[grade].sign * (isBaseline ? 1 : -1));
  return Math.max(0, badness.indexOf(Math.max(...badness.filter((value) => !Number.isNaN(value)))));
}

export function outputText(pool, trial, longest = Infinity) {
  if (trial.error) return h("span.error", null, `${trial.status}: ${trial.error.replace(/^Unavailable: /, "").slice(0, longest)}`);
  if (trial.status === "not_run") return h("span.absent", null, "not run");
  if (trial.output !== undefined) return withMedia(pool, trial.output.slice(0, longest));
  return trial.finish ? noAnswer(trial.finish) : h("span.absent", null, "empty");
}

/** One page of cases. `picks` is there only when the selection can go back to Python. */
export function casesTable(layout, query, { cases, pool }, cursor, open, picks) {
  if (!cases.length) return h("p.nothing.muted", null, "No case matches.");
  const variants = shownVariants(layout, query);
  const head = [
    picks && h("th.pick"),
    h("th.position", null, "#"),
    h("th.input", null, layout.columns[layout.inputs[0]] ?? "case"),
    layout.expected !== null && h("th.expected", null, layout.columns[layout.expected]),
    variants.map((variant) => h("th", null, layout.rows[variant].variant, query.baselines.includes(variant) && h("span.tag", null, "baseline"))),
  ];
  const row = (item, index) =>
    h(
      "tr",
      { "aria-selected": index === cursor, onclick: () => open(index) },
      picks && h("td.pick", { onclick: (event) => event.stopPropagation() }, pickBox(item, picks)),
      h("td.position.muted", null, String(item.position + 1)),
      inputCell(layout, pool, item),
      layout.expected !== null && h("td", null, h("div.preview", null, withMedia(pool, item.data[layout.expected].slice(0, LONGEST_PREVIEW)))),
      variants.map((variant) => outputCell(layout, query, pool, item, variant)),
    );
  const minWidth = `${(60 + variants.length * 110) / 0.65}px`;
  return h("table.cases", { style: { minWidth } }, h("thead", null, h("tr", null, head)), h("tbody", null, cases.map(row)));
}

function pickBox(item, picks) {
  const label = `Select case ${item.position + 1}`;
  return h("input", { type: "checkbox", "aria-label": label, checked: picks.has(item.position), onchange: () => picks.toggle(item.position) });
}

function inputCell(layout, pool, item) {
  const [main, ...others] = layout.inputs;
  const brief = others.filter((column) => item.data[column] && item.data[column].length <= 30 && !mediaIn(pool, item.data[column]).length).slice(0, 3);
  const tags = [layout.hasIds && main !== undefined && item.id, ...brief.map((column) => `${layout.columns[column]}: ${item.data[column]}`)];
  if (main in item.conversations) tags.push(conversationSize(pool, item.conversations[main]));
  const text = main === undefined ? item.id : item.data[main].replace(layout.preamble, layout.preamble && "… ");
  const media = others.flatMap((column) => mediaIn(pool, item.data[column])).slice(0, 3);
  return h("td", null, h("div.preview", null, media, withMedia(pool, text.slice(0, LONGEST_PREVIEW))), h("div.small", null, tags.filter(Boolean).join(" · ")));
}

function outputCell(layout, query, pool, item, variant) {
  const grade = gradeIndex(layout, query.score);
  const trials = item.trials[variant];
  const gain = gainOf(layout, item, variant, query.baselines[variant], grade);
  const trial = trials[tellingRepeat(layout, trials, grade, query.baselines.includes(variant))];
  const badges = [...layout.grades.keys()].filter((index) => (index === grade && layout.grades[index].title !== null) || layout.grades[index].kind === "label");
  return h(
    `td.${gain > 0 ? "gained" : gain < 0 ? "lost" : ""}`,
    null,
    badges.length > 0 && h("div.badges", null, badges.slice(0, 3).map((index) => gradeBadge(layout, trials, index)), changeBadge(gain, shownVariants(layout, query).length > 3)),
    openingLine(pool, trial.conversation),
    h("div.preview", null, outputText(pool, trial, LONGEST_PREVIEW)),
    "conversation" in trial && h("div.small", null, conversationSize(pool, trial.conversation)),
  );
}
