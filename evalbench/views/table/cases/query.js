import { gainOf, gradeIndex, isFlaky, meanGrade } from "./grades.js";
import { messagesOf } from "../trace/pool.js";

const FILTERS = {
  all: () => true,
  regressed: (traits) => traits.drop < 0,
  improved: (traits) => traits.gain > 0,
  failed: (traits) => traits.failed,
  flaky: (traits) => traits.flaky,
};
const ORDERS = {
  data: () => 0,
  drop: (traits) => changesFirst(-traits.drop, traits.gain, traits.lowest),
  gain: (traits) => changesFirst(traits.gain, -traits.drop, traits.lowest),
  lowest: (traits) => traits.lowest,
};

/** Answers the table's queries from the rows that are in the page. `views/selection.py` is its twin. */
export function inlineSource(layout) {
  return async (query, offset, limit) => {
    const needle = query.search.trim().toLowerCase();
    const within = layout.cases
      .filter((row) => query.group === null || row.groups.includes(query.group))
      .filter((row) => query.finding === null || row.findings.includes(query.finding))
      .filter((row) => !needle || searchable(layout.pool, row).includes(needle))
      .map((row) => traitsOf(layout, row, query));
    const order = ORDERS[query.sort];
    const matching = within.filter(FILTERS[query.filter]).sort((a, b) => order(a) - order(b) || 0);
    const counts = Object.entries(FILTERS).map(([name, matches]) => [name, within.filter(matches).length]);
    const cases = matching.slice(offset, offset + limit).map(({ row }) => row);
    return { counts: Object.fromEntries(counts), cases, pool: layout.pool };
  };
}

/** One kind of change by its size, then the other kind, then the unchanged, and last the unscored. */
function changesFirst(wanted, other, lowest) {
  if (wanted > 0) return -wanted;
  if (other > 0) return 1 / (1 + other);
  return lowest === Infinity ? 3 : 2;
}

function searchable(pool, row) {
  if (row.searchable) return row.searchable;
  const outputs = row.trials.flat().flatMap((trial) => [trial.output, trial.error]);
  const conversations = [...Object.values(row.conversations), ...row.trials.flat().map((trial) => trial.conversation)];
  const parts = conversations.flatMap((last) => messagesOf(pool, last)).flatMap((message) => message.parts);
  const said = parts.flatMap((part) => part.texts.map((text) => pool[text]));
  return (row.searchable = [row.id, ...row.data, ...outputs, ...said].join("\n").toLowerCase());
}

function traitsOf(layout, row, query) {
  const grade = gradeIndex(layout, query.score);
  const shown = query.variant === null ? [...row.trials.keys()] : [query.variant];
  const graded = grade < 0 ? [] : shown.map((variant) => row.trials[variant]);
  const gains = shown.map((variant) => gainOf(layout, row, variant, query.baselines[variant], grade));
  const means = graded.map((trials) => meanGrade(trials, grade) * layout.grades[grade].sign);
  return {
    row,
    drop: Math.min(0, ...gains),
    gain: Math.max(0, ...gains),
    lowest: Math.min(...means.filter((mean) => !Number.isNaN(mean))),
    failed: shown.some((variant) => row.trials[variant].some((trial) => trial.error || trial.faults)),
    flaky: graded.some((trials) => isFlaky(trials, grade)),
  };
}
