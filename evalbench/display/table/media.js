import { h } from "./dom.js";

const MENTION = /(<[a-z]+\/[^<> ]+ [0-9a-f]{12}>)/;
const indexes = new WeakMap();

/**
 * `text`, with a thumbnail in place of each mention of media that the pool holds.
 * @param {Pool} pool
 * @param {string} text
 */
export function withMedia(pool, text) {
  if (!indexes.has(pool))
    indexes.set(pool, new Map(pool.filter((entry) => entry.media).map((entry) => [entry.media, entry])));
  return text.split(MENTION).map((piece) => thumbnail(indexes.get(pool).get(piece)) ?? piece);
}

/**
 * Only the thumbnails of `text`.
 * @param {Pool} pool
 * @param {string} text
 */
export function mediaIn(pool, text) {
  return withMedia(pool, text).filter((piece) => typeof piece !== "string");
}

function thumbnail(entry) {
  if (!entry) return undefined;
  return entry.picture
    ? h("img.thumbnail", { src: entry.picture, alt: entry.name, title: entry.name })
    : h("span.media", null, entry.name);
}
