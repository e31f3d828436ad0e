import { wordDiff } from "./diff.js";
import { fill, h, segments } from "./dom.js";
import { changeBadge, gainOf, gradeBadge, gradeIndex } from "./grades.js";
import { outputText, shownVariants, tellingRepeat } from "./list.js";

/** The ways to show outputs, as [value, label]. */
export function diffModes(layout, query) {
  return [
    ["plain", "Plain"],
    query.baselines.some((baseline) => baseline !== null) && ["baseline", "Diff with baseline"],
    layout.expected !== null && ["expected", "Diff with expected"],
  ].filter(Boolean);
}

/** One case in full, with a card for each variant. */
export function caseView(layout, query, item, diffMode) {
  const columns = [...new Set([...layout.inputs, ...layout.columns.keys()])].filter((column) => column !== layout.expected);
  const outputs = new Set(item.trials.flat().map((trial) => trial.output));
  const fields = columns.filter((column) => layout.inputs.includes(column) || !outputs.has(item.data[column]));
  if (layout.expected !== null) fields.push(layout.expected);
  return [
    namedTexts(fields.map((column) => [layout.columns[column], item.data[column]])),
    h("div.cards", null, shownVariants(layout, query).map((variant) => variantCard(layout, query, item, variant, diffMode))),
  ];
}

export function namedTexts(pairs) {
  return h("dl", null, pairs.map(([name, text]) => [h("dt", null, name), h("dd", null, h("div.text", null, text))]));
}

function variantCard(layout, query, item, variant, diffMode) {
  const grade = gradeIndex(layout, query.score);
  const [trials, baseline] = [item.trials[variant], query.baselines[variant]];
  const isBaseline = query.baselines.includes(variant);
  const baselineTrial = item.trials[baseline]?.[tellingRepeat(layout, item.trials[baseline], grade, true)];
  const against = { baseline: baselineTrial?.output, expected: item.data[layout.expected] }[diffMode];
  const card = h("section.card");
  const show = (repeat) => {
    const tabs = trials.map((trial, index) => [index, `${index + 1} `, grade >= 0 && gradeBadge(layout, [trial], grade)]);
    fill(
      card,
      h("h4", null, layout.rows[variant].variant, isBaseline && h("span.tag", null, "baseline"), changeBadge(gainOf(layout, item, variant, baseline, grade))),
      trials.length > 1 && segments("Repeat", tabs, repeat, show),
      trialView(layout, trials[repeat], against),
    );
  };
  show(tellingRepeat(layout, trials, grade, isBaseline));
  return card;
}

function trialView(layout, trial, against) {
  const folded = (title, content, open) => content && h("details", { open }, h("summary", null, title), content);
  const grades = layout.grades.map(({ name }, index) => {
    const remark = trial.faults?.[name] ?? trial.reasons?.[name];
    return [h("dt", null, name), h("dd", null, gradeBadge(layout, [trial], index), remark && h("span.reason", null, remark))];
  });
  return [
    h("div.text.output", null, against !== undefined && trial.output ? wordDiff(against, trial.output) : outputText(trial)),
    grades.length > 0 && h("dl", null, grades),
    folded(`Tool calls (${trial.tools?.length})`, trial.tools && h("ol", null, trial.tools.map(toolCall)), true),
    folded("Prompt", trial.messages && namedTexts(trial.messages)),
    folded("Logged", trial.logged && namedTexts(trial.logged)),
    folded("Traceback", trial.traceback && h("pre", null, trial.traceback), true),
    trial.usage && h("div.small", null, trial.usage),
  ];
}

function toolCall([name, input, result, error]) {
  const outcome = error ? h("span.error", null, `\n✗ ${error}`) : result && h("span.muted", null, `\n→ ${result}`);
  return h("li", null, h("pre", null, h("strong", null, name), ` ${input}`, outcome));
}
