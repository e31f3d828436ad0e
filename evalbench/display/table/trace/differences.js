import { h } from "../dom.js";
import { glimpse, messagesOf, partsOf } from "./pool.js";
import { reveal } from "./reveal.js";

/**
 * Links to where a card's trial first departs from its baseline's. What was done (steps, tools and their inputs) is
 * compared apart from what was said, since two prompts differ in their wording from the start.
 * @param {Pool} pool
 */
export function differencesView(pool, baseline, card) {
  if (!baseline) return null;
  const cards = [baseline, card];
  const link = ([title, pairs]) => {
    const pair = pairs.find(([old, now]) => old?.key !== now?.key);
    if (!pair) return h("div.muted", null, `${title}: the same in ${baseline.name} and ${card.name}.`);
    // Where one has ended, its last item stands in.
    const places = pair.map((item, side) => (item ?? pairs.findLast((other) => other[side])?.[side])?.at);
    const show = () => reveal(cards.map(({ element }, side) => findPlace(element, places[side])).filter(Boolean));
    const sides = pair.map((item, side) =>
      h(
        "span.line",
        null,
        h("span.muted", null, `${cards[side].name}: `),
        item?.label ?? h("span.absent", null, "nothing more"),
      ),
    );
    return h(
      "div.difference",
      null,
      h("button.link", { onclick: show }, `${title} first differ at ${(pair[1] ?? pair[0]).place}`),
      sides,
    );
  };
  return compareTrials(
    pool,
    cards.map(({ trial }) => trial),
  )
    .filter(([, pairs]) => pairs.length)
    .map(link);
}

/** Conversations inside spans have places of the same names. */
function findPlace(card, at) {
  return card.querySelector(`:is(.own, .spans, .calls) [data-at~="${at}"]:not(.span *)`);
}

/**
 * Each is a title, and pairs of items whose keys are equal where they agree.
 * @param {Pool} pool
 * @param {Trial[]} trials
 * @returns {[string, any[][]][]}
 */
function compareTrials(pool, trials) {
  const spans = trials.map((trial) => trial.timeline?.spans ?? []);
  const has = (kind, least = 1) => spans.some((list) => list.filter((span) => span.kind === kind).length >= least);
  const pairs = pairSpans(...spans.map(spanTree));
  const ofSpans = (describe) =>
    pairs.map((pair) =>
      pair.map((span) => span && { at: `span-${span.index}`, place: `“${span.name}”`, ...describe(pool, span) }),
    );
  const ofMessages = (list) => zipped(trials.map((trial) => list(pool, messagesOf(pool, trial.conversation))));
  if (trials.every((trial) => "conversation" in trial)) {
    return [
      has("step") ? ["Steps", ofSpans(spanAction)] : ["Tool calls", ofMessages(callItems)],
      ["Messages", ofMessages(messageItems)],
    ];
  }
  return has("step") || has("tool") || has("model", 2)
    ? [
        ["Steps", ofSpans(spanAction)],
        ["Results", ofSpans(spanResult)],
      ]
    : [];
}

/** @param {object[][]} lists */
function zipped([old, now]) {
  return Array.from({ length: Math.max(old.length, now.length) }, (_, index) => [old[index], now[index]]);
}

/**
 * @param {Pool} pool
 * @param {Message[]} messages
 */
function callItems(pool, messages) {
  return partsOf(messages, "ToolCall").map(({ texts: [name, input] }, index) => ({
    at: `call-${index}`,
    place: `“${pool[name]}”`,
    key: `${name} ${argumentsKey(pool, input)}`,
    label: `${pool[name]} ${glimpse(pool, input)}`,
  }));
}

/**
 * Reasoning and the ids of calls differ on every run, so they do not count.
 * @param {Pool} pool
 * @param {Message[]} messages
 */
function messageItems(pool, messages) {
  return messages.map(({ role, parts }, index) => {
    const said = parts.filter(({ kind }) => kind !== "Reasoning");
    const key = [
      role,
      ...said.map(({ kind, texts }) =>
        kind === "ToolCall" ? [texts[0], argumentsKey(pool, texts[1])] : [kind, texts],
      ),
    ].join();
    const label = said.flatMap(({ texts }) => texts.map((text) => glimpse(pool, text))).join(" ");
    return { at: `message-${index}`, place: `message ${index + 1}`, key, label };
  });
}

/**
 * The order of a call's arguments means nothing. Long numbers would be rounded, so those are compared as text.
 * @param {Pool} pool
 */
function argumentsKey(pool, position) {
  const sorted = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  try {
    return JSON.stringify([JSON.parse(pool[position], sorted), pool[position].match(/\d{16,}/g)?.sort()]);
  } catch {
    return position;
  }
}

/**
 * Asking another model is the same step.
 * @param {Pool} pool
 * @param {Span} span
 */
function spanAction(pool, { kind, name, input }) {
  if (kind === "model") return { key: kind, label: name };
  return { key: `${kind} ${name} ${argumentsKey(pool, input)}`, label: `${name} ${glimpse(pool, input)}`.trim() };
}

/**
 * A step's result follows from those inside it, so only the innermost count.
 * @param {Pool} pool
 */
function spanResult(pool, { name, output, error, children }) {
  const result = children.length ? undefined : (error ?? output);
  const replies = messageItems(pool, messagesOf(pool, result));
  const key = replies.length ? replies.map((reply) => reply.key).join() : String(result);
  return { key, label: `${name} → ${replies.at(-1)?.label ?? glimpse(pool, error ?? output)}` };
}

/** @param {Span[]} spans */
function spanTree(spans) {
  /** @type {object[][]} */
  const levels = [[]];
  for (const [index, span] of spans.entries()) {
    levels[span.depth + 1] = [];
    levels[span.depth].push({ ...span, index, children: levels[span.depth + 1] });
  }
  return levels[0];
}

/** Pairs spans in order. Those that ran in parallel start in any order, so each may pair with any of the others. */
function pairSpans(olds, nows) {
  const overlap = (a, b) => a?.start < b?.end && b?.start < a?.end;
  const rest = [...nows];
  const pairs = olds.flatMap((old, index) => {
    const alike = rest.filter(
      (now, at) => now.name === old.name && (at === 0 || overlap(now, rest[0]) || overlap(old, olds[index + at])),
    );
    const [now] = rest.splice(Math.max(0, rest.indexOf(alike.find(({ input }) => input === old.input) ?? alike[0])), 1);
    return [[old, now], ...pairSpans(old.children, now?.children ?? [])];
  });
  return [...pairs, ...rest.map((now) => [undefined, now])];
}
