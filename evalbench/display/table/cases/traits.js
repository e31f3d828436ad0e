/**
 * A case's size of the trait of that name: the largest that holds for the query, or else 0. See `views/traits.py`.
 * @param {Layout} layout
 * @param {Query} query
 * @param {string} name
 * @returns {(item: Case) => number}
 */
export function traitOf(layout, query, name) {
  const admitted = layout.traits.flatMap(([own, score, variant, baseline], at) => {
    const isOnShow =
      variant === null ||
      ([null, variant].includes(query.variant) && [null, query.baselines[variant]].includes(baseline));
    return own === name && [null, query.score].includes(score) && isOnShow ? [at] : [];
  });
  return (item) => Math.max(0, ...admitted.map((at) => item.traits[at] ?? 0));
}

/**
 * How much better a variant did on a case than its baseline.
 * @param {Layout} layout
 * @param {Query} query
 * @param {Case} item
 * @param {number} variant
 */
export function gainOf(layout, query, item, variant) {
  const [up, down] = ["improved", "regressed"].map((name) => traitOf(layout, { ...query, variant }, name)(item));
  return up - down;
}

/**
 * The positions of the variants on show: all of them, or one beside its baseline.
 * @param {Layout} layout
 * @param {Query} query
 */
export function shownVariants(layout, query) {
  if (query.variant === null) return [...layout.rows.keys()];
  return [query.baselines[query.variant], query.variant].filter((variant) => variant !== null);
}

/**
 * @param {Layout} layout
 * @param {Query} query
 */
export function contrastIndex(layout, query) {
  return layout.contrasts.findIndex(({ baselines }) => String(baselines) === String(query.baselines));
}
