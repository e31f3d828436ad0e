import { contrastIndex, shownVariants, traitOf } from "./traits.js";

/**
 * Applies queries to the cases that are in the page, as `views/selection.py` does to them all.
 * @param {Embedded} layout
 * @returns {Source}
 */
export function inlineSource(layout) {
  return async (query, offset, limit) => {
    const size = (name) => (name === "all" ? () => 1 : traitOf(layout, query, name));
    const facets = Object.values(query.facets).map(size);
    const within = layout.cases.filter((item) => facets.every((has) => has(item)) && isFound(layout, query, item));
    const keys = layout.orders[query.sort].map(size);
    const matching = within
      .filter(size(query.filter))
      .sort((a, b) => keys.reduce((order, key) => order || key(b) - key(a), 0));
    const names = ["all", ...layout.filters];
    const byFilter = (numbers) => Object.fromEntries(names.map((name, at) => [name, numbers[at]]));
    const counts = byFilter(names.map((name) => within.filter(size(name)).length));
    const known = knownTotals(layout, query);
    const totals = layout.cases.length === layout.total ? counts : known ? byFilter(known) : null;
    return { counts, totals, cases: matching.slice(offset, offset + limit), pool: layout.pool };
  };
}

/**
 * @param {Embedded} layout
 * @param {Query} query
 */
function knownTotals(layout, query) {
  const [facet = null, ...others] = Object.values(query.facets);
  if (others.length || query.search.trim()) return undefined;
  const key = [contrastIndex(layout, query), query.score, query.variant, facet];
  return layout.totals.find((total) => key.every((part, at) => part === total[at]))?.[4];
}

/**
 * @param {Embedded} layout
 * @param {Query} query
 * @param {Case} item
 */
function isFound(layout, query, item) {
  const needle = query.search.trim().toLowerCase();
  if (!needle) return true;
  const holds = (value) =>
    typeof value === "string" ? value.toLowerCase().includes(needle) : Object.values(value ?? {}).some(holds);
  const trials = shownVariants(layout, query).flatMap((variant) => item.trials[variant]);
  const data = item.data.map((text, column) => (column === layout.inputs[0] ? layout.preamble + text : text));
  const pooled = [item, ...trials].flatMap(({ search = [] }) => search.map((at) => layout.pool[at]));
  return holds([
    layout.hasIds && item.id,
    data,
    trials.map((trial) => layout.searched.map((part) => trial[part])),
    pooled,
  ]);
}
