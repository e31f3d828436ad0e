import { h } from "../dom.js";

export const MARKS = { better: "▲", worse: "▼", unclear: "≈", neutral: "●" };

/**
 * @param {Trial[]} trials
 * @param {number} score
 */
function known(trials, score) {
  return trials.map((trial) => trial.scores[score]).filter((value) => value !== null);
}

/**
 * The mean of a case's repeats, or NaN if none has a value.
 * @param {Trial[]} trials
 * @param {number} score
 */
export function meanScore(trials, score) {
  const values = known(trials, score);
  return values.map(Number).reduce((sum, value) => sum + value, 0) / values.length;
}

/** @param {Layout} layout */
export function scoreIndex(layout, name) {
  return layout.grades.findIndex((score) => score.name === name);
}

/**
 * One or more repeats' scores as a badge that reads without its colour.
 * @param {Layout} layout
 * @param {Trial[]} trials
 * @param {number} score
 */
export function scoreBadge(layout, trials, score) {
  const { name, kind, sign } = layout.grades[score];
  const values = known(trials, score);
  if (!values.length) {
    return trials.some((trial) => trial.faults?.[name])
      ? h("span.badge.warn", null, "! not scored")
      : h("span.badge", null, "–");
  }
  if (kind === "label") return h("span.badge", null, [...new Set(values)].join(", "));
  if (kind === "number") return h("span.badge", null, shortNumber(meanScore(trials, score)));
  const good = values.filter((value) => value === sign > 0).length;
  const tone = good === values.length ? "better" : good ? "warn" : "worse";
  const text = values.length > 1 ? `${good}/${values.length} pass` : good ? "pass" : "fail";
  return h(`span.badge.${tone}`, null, `${{ better: "✓", warn: "~", worse: "✗" }[tone]} ${text}`);
}

/** @param {number} gain */
export function changeBadge(gain, isTerse = false) {
  const [verdict, title] = gain > 0 ? ["better", "improved"] : ["worse", "regressed"];
  return gain !== 0 && h(`span.change.${verdict}`, { title }, MARKS[verdict], !isTerse && ` ${title}`);
}

function shortNumber(value) {
  return Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(Math.abs(value) < 100 ? 3 : 6)));
}
