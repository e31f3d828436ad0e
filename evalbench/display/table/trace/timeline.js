import { counted, fill, folded, h } from "../dom.js";
import { callView, sidesView } from "./chat.js";
import { glimpse } from "./pool.js";
import { reveal } from "./reveal.js";

const DEEPEST_INDENT = 8;

/**
 * A row for each span, with a bar on the trial's time axis. A row opens to the span's input and output.
 * @param {Pool} pool
 * @param {Timeline} timeline
 */
export function timelineView(pool, { spans, seconds, length, leftOut }) {
  const closed = new Set(); // The spans whose children are hidden.
  const isParent = (index) => spans[index + 1]?.depth > spans[index].depth;
  const parentOf = (index) => spans.findLastIndex((span, at) => at < index && span.depth < spans[index].depth);
  const carets = spans.map((_, index) => h("span.caret", { onclick: (event) => onCaret(event, index) }));
  const rows = spans.map((span, index) =>
    folded("details.span", spanSummary(pool, span, carets[index], seconds), () => spanView(pool, span), {
      "data-at": `span-${index}`,
      "data-kind": span.kind,
      onfocusin: () => enterAt(index),
      onkeydown: (event) => onKey(event, index),
      onreveal: () => setClosed([...closed], false),
    }),
  );
  const foldAll = h("button.link", { onclick: () => setClosed([...spans.keys()].filter(isParent), closed.size === 0) });

  function setClosed(indices, isClosed) {
    for (const index of indices) closed[isClosed ? "add" : "delete"](index);
    let hiddenBelow = Infinity;
    spans.forEach(({ depth }, index) => {
      rows[index].hidden = depth > hiddenBelow;
      if (!rows[index].hidden) hiddenBelow = closed.has(index) ? depth : Infinity;
      fill(carets[index], isParent(index) && (closed.has(index) ? "▶\ufe0e" : "▼"));
    });
    fill(foldAll, closed.size ? "Unfold all" : "Fold all");
    enterAt(indices.length === 1 ? indices[0] : 0);
  }

  function onCaret(event, index) {
    if (!isParent(index)) return;
    event.preventDefault();
    setClosed([index], !closed.has(index));
  }

  /** The timeline is one stop for the Tab key, however many rows it has. */
  function enterAt(index) {
    for (const [at, row] of rows.entries()) row.firstChild.tabIndex = at === index ? 0 : -1;
  }

  function onKey(event, index) {
    const visible = rows.filter((row) => !row.hidden);
    const focus = (row) => row?.firstChild.focus();
    const move = (by) => focus(visible[visible.indexOf(rows[index]) + by]);
    const action = {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      ArrowRight: () => (closed.has(index) ? setClosed([index], false) : isParent(index) && move(1)),
      ArrowLeft: () =>
        isParent(index) && !closed.has(index) ? setClosed([index], true) : focus(rows[parentOf(index)]),
      Home: () => focus(visible[0]),
      End: () => focus(visible.at(-1)),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.stopPropagation();
    if (event.target !== rows[index].firstChild) return; // Inside an open row, the keys scroll.
    event.preventDefault();
    action();
  }

  const failed = rows.filter((_, index) => "error" in spans[index]);
  let visited = 0;
  const head = [
    h("span", null, counted(spans.length + leftOut, "span"), seconds > 0 && ` over ${length}`),
    failed.length > 0 &&
      h("button.link", { onclick: () => reveal([failed[visited++ % failed.length]]) }, counted(failed.length, "error")),
    spans.some((span) => span.depth) && foldAll,
    spans.some((span) => span.wait) && h("span.legend", null, h("i.waiting"), " waiting"),
  ];
  setClosed([], false);
  const cut = leftOut > 0 && h("div.small", null, `The last ${counted(leftOut, "span")} did not fit in this page.`);
  return h(
    "div.timeline",
    { role: "group", "aria-label": "Timeline" },
    h("header.small", null, head),
    h("div.spans", null, rows),
    cut,
  );
}

/**
 * @param {Pool} pool
 * @param {Span} span
 * @param {HTMLElement} caret
 * @param {number} seconds
 */
function spanSummary(pool, span, caret, seconds) {
  const { kind, depth } = span;
  const hint =
    "error" in span
      ? h("span.error", null, `✗ ${glimpse(pool, span.error)}`)
      : glimpse(pool, kind === "tool" || kind === "step" ? span.input : span.output);
  const name = [
    caret,
    depth > DEEPEST_INDENT && h("span.small", { title: "Depth" }, `${depth} `),
    h("span.kind", null, kind),
    h("strong", null, span.name),
    " ",
    hint,
  ];
  const time = span.cached ? "cached" : span.time;
  return [
    h("span.line", { style: { paddingLeft: `${Math.min(depth, DEEPEST_INDENT) * 10}px` } }, name),
    h(
      "span.figures",
      null,
      [span.finish === "length" && "cut off", span.waited, time, span.usage].filter(Boolean).join(" · "),
    ),
    h("span.track", null, spanBar(span, seconds)),
  ];
}

/**
 * @param {Span} span
 * @param {number} seconds
 */
function spanBar({ start, end, wait = 0, cached, error }, seconds) {
  if (start === undefined || end === undefined) return h("span.absent", null, "no time recorded");
  const share = (time) => `${(100 * time) / (seconds || 1)}%`;
  const bar = (kind, from, to) =>
    h(`i.${kind}.${error === undefined ? "" : "error"}`, { style: { left: share(from), width: share(to - from) } });
  if (start === end) return bar("instant", start, end);
  return [wait > 0 && bar("waiting", start, start + wait), bar(cached ? "replayed" : "working", start + wait, end)];
}

/**
 * @param {Pool} pool
 * @param {Span} span
 */
function spanView(pool, span) {
  const facts = [
    span.tokens,
    span.finish && `finish reason: ${span.finish}`,
    span.cached && span.time && `the first call took ${span.time}`,
  ];
  const isChat =
    span.kind === "model" &&
    [span.input, span.output].every((position) => position === undefined || pool[position].parts);
  const isBare = !["input", "output", "error"].some((part) => part in span);
  return [
    h("div.small", null, [span.name, ...facts].filter(Boolean).join(" · ")),
    isBare && h("span.absent", null, "No input or output was recorded."),
    isChat && callView(pool, span),
    sidesView(pool, { ...(!isChat && { Input: span.input, Output: span.output }), Error: span.error }),
  ];
}
