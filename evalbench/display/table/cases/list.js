import { h } from "../dom.js";
import { mediaIn, withMedia } from "../media.js";
import { conversationSize, noAnswer, openingLine } from "../trace/chat.js";
import { changeBadge, meanScore, scoreBadge, scoreIndex } from "./scores.js";
import { gainOf, shownVariants } from "./traits.js";

const LONGEST_PREVIEW = 400;

/**
 * The repeat that best shows why a case stands out: one that the filter is about, else its worst or a baseline's best.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Trial[]} trials
 * @param {number} variant
 */
export function tellingRepeat(layout, query, trials, variant) {
  const score = scoreIndex(layout, query.score);
  const hasError = trials.map((trial) => Boolean(trial.error || trial.faults));
  if (query.filter === "errors" && hasError.includes(true)) return hasError.indexOf(true);
  if (score < 0) return 0;
  const isBaseline = query.baselines.includes(variant) && query.filter !== "wrong";
  const badness = trials.map(
    (trial, repeat) =>
      (query.filter === "wrong" && hasError[repeat] ? NaN : meanScore([trial], score)) *
      layout.grades[score].sign *
      (isBaseline ? 1 : -1),
  );
  return Math.max(0, badness.indexOf(Math.max(...badness.filter((value) => !Number.isNaN(value)))));
}

/**
 * @param {Pool} pool
 * @param {Trial} trial
 */
export function outputText(pool, trial, longest = Infinity) {
  if (trial.error)
    return h("span.error", null, `${trial.status}: ${trial.error.replace(/^Unavailable: /, "").slice(0, longest)}`);
  if (trial.status === "not_run") return h("span.absent", null, "not run");
  if (trial.output !== undefined) return withMedia(pool, trial.output.slice(0, longest));
  return trial.finish ? noAnswer(trial.finish) : h("span.absent", null, "empty");
}

/**
 * One page of cases. `picks` is there only when the selection can go back to Python.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Page} page
 * @param {number} cursor
 * @param {(row: number) => void} open
 * @param {Picks} [picks]
 */
export function casesTable(layout, query, { cases, pool, totals }, cursor, open, picks) {
  if (!cases.length) {
    const none = totals?.[query.filter] === 0 ? "No case" : "None of the cases that this page holds";
    return h("p.nothing.muted", null, `${none} matches.`);
  }
  const variants = shownVariants(layout, query);
  const head = [
    picks && h("th.pick"),
    h("th.position", null, "#"),
    h("th.input", null, layout.columns[layout.inputs[0]] ?? "case"),
    layout.expected !== null && h("th.expected", null, layout.columns[layout.expected]),
    variants.map((variant) => h("th", null, variantName(layout, query, variant))),
  ];
  const row = (item, index) =>
    h(
      "tr",
      { "aria-selected": index === cursor, onclick: () => open(index) },
      picks && h("td.pick", { onclick: (event) => event.stopPropagation() }, pickBox(item, index, picks)),
      h("td.position.muted", null, String(item.position + 1)),
      inputCell(layout, pool, item),
      layout.expected !== null &&
        h(
          "td",
          null,
          h("div.caption", null, layout.columns[layout.expected]),
          h("div.preview", null, withMedia(pool, item.data[layout.expected].slice(0, LONGEST_PREVIEW))),
        ),
      variants.map((variant) => outputCell(layout, query, pool, item, variant)),
    );
  const style = { "--least-width": `${(60 + variants.length * 110) / 0.65}px` };
  return h("table.cases", { style }, h("thead", null, h("tr", null, head)), h("tbody", null, cases.map(row)));
}

/**
 * @param {Layout} layout
 * @param {Query} query
 * @param {number} variant
 */
function variantName(layout, query, variant) {
  return [layout.rows[variant].variant, query.baselines.includes(variant) && h("span.tag", null, "baseline")];
}

/**
 * @param {Case} item
 * @param {number} index
 * @param {Picks} picks
 */
function pickBox(item, index, picks) {
  const label = `Select case ${item.position + 1}`;
  return h("input", {
    type: "checkbox",
    "aria-label": label,
    checked: picks.has(item.position),
    onchange: () => picks.toggle(index),
  });
}

/**
 * @param {Layout} layout
 * @param {Pool} pool
 * @param {Case} item
 */
function inputCell(layout, pool, item) {
  const [main, ...others] = layout.inputs;
  const brief = others
    .filter((column) => item.data[column] && item.data[column].length <= 30 && !mediaIn(pool, item.data[column]).length)
    .slice(0, 3);
  const tags = [
    layout.hasIds && main !== undefined && item.id,
    ...brief.map((column) => `${layout.columns[column]}: ${item.data[column]}`),
  ];
  if (main in item.conversations) tags.push(conversationSize(pool, item.conversations[main]));
  const text = main === undefined ? item.id : (layout.preamble && "… ") + item.data[main];
  const words = withMedia(pool, text.slice(0, LONGEST_PREVIEW)).filter((piece) => typeof piece === "string");
  const media = layout.inputs.flatMap((column) => mediaIn(pool, item.data[column]));
  return h(
    "td",
    null,
    h("div.preview", null, words),
    h("div.pictures", null, media.slice(0, 3)),
    h("div.small", null, tags.filter(Boolean).join(" · ")),
  );
}

/**
 * @param {Layout} layout
 * @param {Query} query
 * @param {Pool} pool
 * @param {Case} item
 * @param {number} variant
 */
function outputCell(layout, query, pool, item, variant) {
  const score = scoreIndex(layout, query.score);
  const trials = item.trials[variant];
  const gain = gainOf(layout, query, item, variant);
  const trial = trials[tellingRepeat(layout, query, trials, variant)];
  const badges = [...layout.grades.keys()].filter(
    (index) => (index === score && layout.grades[index].title !== null) || layout.grades[index].kind === "label",
  );
  return h(
    `td.${gain > 0 ? "gained" : gain < 0 ? "lost" : ""}`,
    null,
    h("div.caption", null, variantName(layout, query, variant)),
    badges.length > 0 &&
      h(
        "div.badges",
        null,
        badges.slice(0, 3).map((index) => scoreBadge(layout, trials, index)),
        changeBadge(gain, shownVariants(layout, query).length > 3),
      ),
    openingLine(pool, trial.conversation),
    h("div.preview", null, outputText(pool, trial, LONGEST_PREVIEW)),
    "conversation" in trial && h("div.small", null, conversationSize(pool, trial.conversation)),
  );
}
