import { fill, h, namedTexts, segments } from "../dom.js";
import { withMedia } from "../media.js";
import { chatView } from "../trace/chat.js";
import { differencesView } from "../trace/differences.js";
import { tellingRepeat } from "./list.js";
import { changeBadge, scoreBadge, scoreIndex } from "./scores.js";
import { gainOf, shownVariants } from "./traits.js";
import { trialView } from "./trial.js";

/**
 * The ways to show outputs, as [value, label].
 * @param {Layout} layout
 * @param {Query} query
 */
export function diffModes(layout, query) {
  return [
    ["plain", "Plain"],
    query.baselines.some((baseline) => baseline !== null) && ["baseline", "Diff with baseline"],
    layout.expected !== null && ["expected", "Diff with expected"],
  ].filter((mode) => mode !== false);
}

/**
 * One case in full, with a card for each variant.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Pool} pool
 * @param {Case} item
 * @param {string} diffMode
 */
export function caseView(layout, query, pool, item, diffMode) {
  const differences = h("div.differences");
  const compare = () =>
    fill(
      differences,
      cards.map((card) =>
        differencesView(
          pool,
          cards.find(({ variant }) => variant === query.baselines[card.variant]),
          card,
        ),
      ),
    );
  const cards = shownVariants(layout, query).map((variant) =>
    variantCard(layout, query, pool, item, variant, diffMode, compare),
  );
  compare();
  return [
    dataView(layout, pool, item),
    differences,
    h(
      "div.cards",
      null,
      cards.map((card) => card.element),
    ),
  ];
}

/**
 * The case's data, without the columns that the cards show as outputs.
 * @param {Layout} layout
 * @param {Pool} pool
 * @param {Case} item
 */
function dataView(layout, pool, item) {
  const columns = [...new Set([...layout.inputs, ...layout.columns.keys()])].filter(
    (column) => column !== layout.expected,
  );
  const outputs = new Set(item.trials.flat().map((trial) => trial.conversation ?? trial.output));
  const fields = columns.filter(
    (column) => layout.inputs.includes(column) || !outputs.has(item.conversations[column] ?? item.data[column]),
  );
  if (layout.expected !== null) fields.push(layout.expected);
  const cell = (column) =>
    column in item.conversations
      ? chatView(pool, item.conversations[column])
      : h("div.text", null, withMedia(pool, (column === layout.inputs[0] ? layout.preamble : "") + item.data[column]));
  return namedTexts(fields.map((column) => [layout.columns[column], cell(column)]));
}

/**
 * The card's `trial` is the repeat on show. `onRepeat` is called when the user picks another.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Pool} pool
 * @param {Case} item
 * @param {number} variant
 * @param {string} diffMode
 */
function variantCard(layout, query, pool, item, variant, diffMode, onRepeat) {
  const score = scoreIndex(layout, query.score);
  const [trials, baseline] = [item.trials[variant], query.baselines[variant]];
  const isBaseline = query.baselines.includes(variant);
  const baselineTrial =
    baseline === null ? null : item.trials[baseline][tellingRepeat(layout, query, item.trials[baseline], baseline)];
  const against = { baseline: baselineTrial?.output, expected: item.data[layout.expected ?? -1] }[diffMode];
  const card = { variant, name: layout.rows[variant].variant, element: h("section.card"), trial: trials[0] };
  const choose = (repeat) => {
    show(repeat);
    onRepeat();
  };
  const show = (repeat) => {
    const tabs = trials.map((trial, index) => [
      index,
      `${index + 1} `,
      score >= 0 && scoreBadge(layout, [trial], score),
    ]);
    card.trial = trials[repeat];
    fill(
      card.element,
      h(
        "h4",
        null,
        card.name,
        isBaseline && h("span.tag", null, "baseline"),
        changeBadge(gainOf(layout, query, item, variant)),
      ),
      trials.length > 1 && segments("Repeat", tabs, repeat, choose),
      trialView(layout, pool, card.trial, against),
    );
  };
  show(tellingRepeat(layout, query, trials, variant));
  return card;
}
