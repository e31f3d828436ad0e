import { h } from "../dom.js";

export const MARKS = { better: "▲", worse: "▼", unclear: "≈" };

/**
 * @param {Trial[]} trials
 * @param {number} grade
 */
function known(trials, grade) {
  return trials.map((trial) => trial.scores[grade]).filter((value) => value !== null);
}

/**
 * The mean of a case's repeats, or NaN if none has a value.
 * @param {Trial[]} trials
 * @param {number} grade
 */
export function meanGrade(trials, grade) {
  const values = known(trials, grade);
  return values.map(Number).reduce((sum, value) => sum + value, 0) / values.length;
}

/** @param {Layout} layout */
export function gradeIndex(layout, name) {
  return layout.grades.findIndex((grade) => grade.name === name);
}

/**
 * One or more repeats' grades as a badge that reads without its colour.
 * @param {Layout} layout
 * @param {Trial[]} trials
 * @param {number} grade
 */
export function gradeBadge(layout, trials, grade) {
  const { name, kind, sign } = layout.grades[grade];
  const values = known(trials, grade);
  if (!values.length) {
    return trials.some((trial) => trial.faults?.[name])
      ? h("span.badge.warn", null, "! not graded")
      : h("span.badge", null, "–");
  }
  if (kind === "label") return h("span.badge", null, [...new Set(values)].join(", "));
  if (kind === "number") return h("span.badge", null, shortNumber(meanGrade(trials, grade)));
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
