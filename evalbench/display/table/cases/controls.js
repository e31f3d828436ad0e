import { dropdown, h, segments, thousands } from "../dom.js";
import { scoreIndex } from "./scores.js";

/**
 * Each has its count among all the cases or, where that is not known, a lower bound.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Page} page
 * @param {Ask} ask
 */
export function filterButtons(layout, query, page, ask) {
  const score = layout.grades[scoreIndex(layout, query.score)];
  const compared = score && query.baselines.some((baseline) => baseline !== null);
  const titles = {
    all: "All",
    regressed: compared && "Regressed",
    improved: compared && "Improved",
    wrong: score?.wrong,
    errors: "Errors",
    flaky: score && layout.repeats > 1 && "Flaky",
  };
  const count = (name) =>
    h("span.count", null, page.totals ? thousands(page.totals[name]) : `${thousands(page.counts[name])}+`);
  const options = Object.entries(titles)
    .filter(([name, title]) => title || name === query.filter)
    .map(([name, title]) => [name, title || name, count(name)]);
  return segments("Show", options, query.filter, (filter) => ask({ filter }));
}

/**
 * @param {Layout} layout
 * @param {Query} query
 * @param {Ask} ask
 */
export function listChoices(layout, query, ask) {
  const compared = query.baselines.some((baseline) => baseline !== null);
  const variants = layout.rows.map(({ variant }, position) => [position, variant]);
  const orders = [
    ...(compared
      ? [
          ["drop", "regressions first"],
          ["gain", "improvements first"],
        ]
      : []),
    ["lowest", "worst score"],
    ["data", "data order"],
  ];
  const facetChoice = (kind) => {
    // Findings are chosen where they are listed, so their menu has only the one that is active.
    const isOffered = (facet) => (kind === "Finding" ? facet.name === query.facets[kind] : facet.kind === kind);
    const options = layout.facets.filter(isOffered).map(({ name, label }) => [name, label]);
    const choose = (name) => ask({ facets: withFacet(query, kind, name) });
    return options.length > 0 && dropdown(kind, [[null, "all"], ...options], query.facets[kind] ?? null, choose);
  };
  // The findings on show change with the variant.
  const chooseVariant = (variant) => ask({ variant, facets: withFacet(query, "Finding", null) });
  return [
    variants.length > 2 && dropdown("Variant", [[null, "all"], ...variants], query.variant, chooseVariant),
    ["Slice", "Tool", "Label", "Finding"].map(facetChoice),
    query.score !== null && dropdown("Sort", orders, query.sort, (sort) => ask({ sort })),
  ];
}

/**
 * @param {Query} query
 * @param {string} kind
 * @param {string | null} name
 */
export function withFacet(query, kind, name) {
  const { [kind]: _, ...others } = query.facets;
  return name === null ? others : { ...others, [kind]: name };
}
