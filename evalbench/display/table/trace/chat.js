import { counted, folded, h } from "../dom.js";
import { withMedia } from "../media.js";
import { indented } from "./json.js";
import { glimpse, messagesOf, partsOf } from "./pool.js";

const LONGEST_OPEN_INSTRUCTIONS = 400;

/**
 * The conversation that ends at `last`, followed by the `reply` if there is one. It scrolls by itself.
 * @param {Pool} pool
 * @param {number | undefined} last
 * @param {number} [reply]
 */
export function chatView(pool, last, reply) {
  const turns = turnViews(pool, [...messagesOf(pool, last), ...messagesOf(pool, reply)]);
  const onkeydown = (event) => event.key.startsWith("Arrow") && event.stopPropagation(); // They scroll here.
  return h("div.chat", { tabindex: 0, role: "group", "aria-label": "Conversation", onkeydown }, turns);
}

/**
 * A model call's messages. The history before the model's previous reply is folded.
 * @param {Pool} pool
 * @param {Span} span
 */
export function callView(pool, span) {
  const sent = messagesOf(pool, span.input);
  const turns = turnViews(pool, [...sent, ...messagesOf(pool, span.output)], span.finish);
  const earlier = sent.findLastIndex((message) => message.role === "assistant");
  const history = earlier > 2 ? turns.splice(0, earlier) : [];
  return h(
    "div.turns",
    null,
    history.length > 0 && folded("details", counted(earlier, "earlier message"), () => history),
    turns,
  );
}

/** @param {Pool} pool */
export function conversationSize(pool, last) {
  const messages = messagesOf(pool, last);
  const calls = partsOf(messages, "ToolCall").length;
  return counted(messages.length, "message") + (calls ? ` · ${counted(calls, "tool call")}` : "");
}

/**
 * What the user first asked, since a last answer is often only a goodbye.
 * @param {Pool} pool
 */
export function openingLine(pool, last) {
  const [asked] = partsOf(
    messagesOf(pool, last).filter(({ role }) => role === "user"),
    "Text",
  );
  return asked && h("div.line.muted", null, `user: ${glimpse(pool, asked.texts[0])}`);
}

export function noAnswer(finish) {
  return h("span.absent", null, finish ? `No answer (finish reason: ${finish})` : "No answer");
}

/** @param {string} text */
export function reasoningView(text) {
  return folded("details.reasoning", "Reasoning", () => h("div.text", null, text));
}

/**
 * A line for the call and a line for its result, which open to both in full. `at` names it for `reveal`.
 * @param {Pool} pool
 * @param {Pick<Span, "name" | "input" | "output" | "error">} call
 * @param {string} [at]
 */
export function toolView(pool, { name, input, output, error }, at) {
  const [result, tone] = error === undefined ? [output, "muted"] : [error, "error"];
  const outcome =
    result === undefined
      ? "no result recorded"
      : `${tone === "error" ? "✗" : "→"} ${glimpse(pool, result) || "(empty)"}`;
  const summary = [
    h("span.line", null, h("strong", null, name), ` ${glimpse(pool, input)}`),
    h(`span.line.${tone}`, null, outcome),
  ];
  return folded("details.call", summary, () => sidesView(pool, { Arguments: input, Result: output, Error: error }), {
    "data-at": at,
  });
}

/**
 * Values under their titles, side by side where there is room.
 * @param {Pool} pool
 */
export function sidesView(pool, values) {
  const side = ([title, position]) =>
    h(title === "Error" ? "div.error" : "div", null, h("div.small", null, title), valueView(pool, position));
  return h(
    "div.sides",
    null,
    Object.entries(values)
      .filter(([, position]) => position !== undefined)
      .map(side),
  );
}

/** @param {Pool} pool */
export function valueView(pool, position) {
  const entry = pool[position] ?? "";
  if (typeof entry === "string") return h("pre", null, withMedia(pool, indented(entry)));
  return entry.fields ? sidesView(pool, Object.fromEntries(entry.fields)) : chatView(pool, position);
}

/**
 * An element for each message, or nothing for one whose results are all shown beside their calls.
 * @param {Pool} pool
 * @param {Message[]} messages
 * @param {string} [finish]
 */
function turnViews(pool, messages, finish) {
  pairResults(messages);
  let [speaker, calls] = ["", 0];
  const partView = (part, role) => {
    const [first, second] = part.texts;
    if (part.kind === "Reasoning") return reasoningView(pool[first]);
    if (part.kind === "Media") return h("div", null, withMedia(pool, pool[first]));
    if (part.kind === "ToolCall")
      return toolView(pool, { name: pool[first], input: second, ...part.result }, `call-${calls++}`);
    if (part.kind !== "Text") return toolView(pool, { name: "Result", ...resultOf(part) });
    if (part.html) return Object.assign(h("div.markdown"), { innerHTML: part.html }); // `markdown_html` escapes it.
    const text = h("div.said", null, pool[first]);
    const isAside =
      ["system", "developer"].includes(role) && messages.length > 3 && pool[first].length > LONGEST_OPEN_INSTRUCTIONS;
    return isAside ? folded("details.instructions", glimpse(pool, first), () => text) : text;
  };
  return messages.map(({ role, parts }, index) => {
    const shown = parts.filter((part) => !part.isPaired);
    if (parts.length && !shown.length) return null;
    const isSilent =
      role === "assistant" && parts.every((part) => part.kind === "Reasoning") && messages[index + 1]?.role !== role;
    const label = h("div.role", null, role !== speaker && role);
    speaker = role;
    const content = [
      shown.map((part) => partView(part, role)),
      isSilent && noAnswer(index === messages.length - 1 && finish),
    ];
    const places = [index, ...parts.map((part) => part.answeredAt ?? index)].map((at) => `message-${at}`);
    return h(
      "div.turn",
      { "data-role": role, "data-at": places.join(" ") },
      label,
      h("div.parts", null, content),
      h("div.small", null, index + 1),
    );
  });
}

/**
 * Some models give every call the same id, so a result goes to the first such call of the latest message that waits.
 * @param {Message[]} messages
 */
function pairResults(messages) {
  let waiting = [];
  messages.forEach(({ parts }, index) => {
    waiting = [...parts.filter((part) => part.kind === "ToolCall"), ...waiting];
    for (const part of parts.filter(({ kind }) => kind === "ToolResult" || kind === "ToolError")) {
      const found = waiting.findIndex((call) => call.id === part.id);
      part.isPaired = found >= 0;
      if (part.isPaired) Object.assign(waiting.splice(found, 1)[0], { result: resultOf(part), answeredAt: index });
    }
  });
}

function resultOf({ kind, texts }) {
  return { [kind === "ToolError" ? "error" : "output"]: texts[0] };
}
