const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]|[^\s"{}[\],:]+/g;

/**
 * JSON with a line for each value, and any other text as it is. Parsing and printing it would round long numbers.
 * @param {string} text
 */
export function indented(text) {
  if (text.length <= 60 || !/^[{[]/.test(text) || !isJson(text)) return text;
  let depth = 0;
  const line = (change) => {
    depth += change;
    return `\n${"  ".repeat(Math.min(depth, 20))}`;
  };
  const spaced = (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token.length > 60) return token.replace(/\\./g, (pair) => (pair === "\\n" ? line(0) : pair)); // Prose keeps its lines.
    return token === "," ? token + line(0) : token === ":" ? ": " : token;
  };
  return (text.match(JSON_TOKEN) ?? []).map(spaced).join("");
}

/** @param {string} text */
function isJson(text) {
  try {
    return Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}
