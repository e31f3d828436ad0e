import { h } from "./dom.js";

const MOST_PAIRS = 9_000_000;

/**
 * `after`, with the words that `before` lacks marked as inserted, and the ones only it has as deleted.
 * @param {string} before
 * @param {string} after
 */
export function wordDiff(before, after) {
  const runs = [];
  for (const [kind, word] of edits(words(before), words(after))) {
    if (runs.at(-1)?.[0] === kind) runs.at(-1)[1] += word;
    else runs.push([kind, word]);
  }
  return joinAcrossSpaces(runs).map(([kind, text]) => (kind ? h(kind, null, text) : text));
}

/** @param {string} text */
function words(text) {
  return text.match(/\p{Ideographic}|(?:(?!\p{Ideographic})[\p{L}\p{M}\p{N}_])+|\s+|./gsu) ?? [];
}

/** By the longest common subsequence. Texts too long for that differ as a whole, between their common ends. */
function* edits(old, now) {
  let [start, oldEnd, nowEnd] = [0, old.length, now.length];
  while (start < oldEnd && start < nowEnd && old[start] === now[start]) start++;
  while (oldEnd > start && nowEnd > start && old[oldEnd - 1] === now[nowEnd - 1])
    [oldEnd, nowEnd] = [oldEnd - 1, nowEnd - 1];
  const [a, b] = [old.slice(start, oldEnd), now.slice(start, nowEnd)];
  yield ["", now.slice(0, start).join("")];
  let [i, j] = [0, 0];
  if (a.length * b.length <= MOST_PAIRS) {
    const common = commonLengths(a, b);
    while (i < a.length && j < b.length) {
      if (a[i] === b[j]) {
        yield ["", b[j]];
        [i, j] = [i + 1, j + 1];
      } else if (common[i + 1][j] >= common[i][j + 1]) yield ["del", a[i++]];
      else yield ["ins", b[j++]];
    }
  }
  yield ["del", a.slice(i).join("")];
  yield ["ins", b.slice(j).join("")];
  yield ["", now.slice(nowEnd).join("")];
}

function commonLengths(a, b) {
  const lengths = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      lengths[i][j] = a[i] === b[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  return lengths;
}

/** A rewritten phrase reads as one deletion and one insertion, not as words that alternate. */
function joinAcrossSpaces(runs) {
  const joined = [];
  let change = { del: "", ins: "" };
  const close = () => {
    joined.push(...Object.entries(change));
    change = { del: "", ins: "" };
  };
  runs.forEach(([kind, text], index) => {
    if (kind) change[kind] += text;
    else if (text === " " && change.del && change.ins && runs[index + 1]?.[1])
      change = { del: change.del + text, ins: change.ins + text };
    else {
      close();
      joined.push([kind, text]);
    }
  });
  close();
  return joined.filter(([, text]) => text);
}
