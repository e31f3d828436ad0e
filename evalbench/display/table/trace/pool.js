/**
 * The conversation that ends with the message at `last`, in the pool that `views/pool.py` wrote.
 * @param {Pool} pool
 * @param {number | undefined} last
 */
export function messagesOf(pool, last) {
  /** @type {Message[]} */
  const messages = [];
  for (let at = last ?? -1; pool[at]?.parts; at = pool[at].after) {
    const parts = pool[at].parts.map(([kind, id, ...texts], n) => ({ kind, id, texts, html: pool[at].html?.[n] }));
    messages.push({ role: pool[at].role, parts });
  }
  return messages.reverse();
}

/**
 * @param {Message[]} messages
 * @param {string} kind
 */
export function partsOf(messages, kind) {
  return messages.flatMap((message) => message.parts).filter((part) => part.kind === kind);
}

/**
 * The start of a text, or of what a message says or calls, for one line of a summary.
 * @param {Pool} pool
 */
export function glimpse(pool, position) {
  if (typeof pool[position] === "string") return pool[position].slice(0, 300);
  const [kind, , text] = pool[position]?.parts?.find(([kind]) => kind === "Text" || kind === "ToolCall") ?? [];
  return kind ? (kind === "ToolCall" ? "calls " : "") + glimpse(pool, text) : "";
}
