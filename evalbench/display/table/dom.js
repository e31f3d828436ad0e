/**
 * Builds an element. Strings become text nodes, so nothing that a model wrote is ever parsed as HTML.
 * @param {string} tag Its name and classes, as in `div.card`.
 * @param {Record<string, any> | null} [attributes]
 * @param {...unknown} children
 * @returns {any}
 */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style")
      for (const [name, text] of Object.entries(value))
        element.style.setProperty(name.replace(/[A-Z]/g, "-$&").toLowerCase(), text);
    else if (key.startsWith("aria-")) element.setAttribute(key, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  fill(element, children);
  return element;
}

/** Replaces an element's children. Keyboard focus moves to the new element with the same `data-key`. */
export function fill(element, ...children) {
  const key = element.getRootNode().activeElement?.dataset.key;
  const hadFocus = key && element.querySelector(`[data-key="${key}"]:focus`);
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (hadFocus) (element.querySelector(`[data-key="${key}"]:enabled`) ?? element.closest("[tabindex]"))?.focus();
}

/**
 * A labelled drop-down. `options` are [value, text] pairs, and values keep their type.
 * @param {string} label
 */
export function dropdown(label, options, chosen, choose) {
  const select = h(
    "select",
    { "aria-label": label, "data-key": label, onchange: () => choose(options[select.selectedIndex][0]) },
    options.map(([value, text]) => h("option", { selected: value === chosen }, text)),
  );
  return h("label", null, h("span.muted", null, label), select);
}

/**
 * A row of buttons of which one is pressed. `options` are [value, ...content].
 * @param {string} label
 */
export function segments(label, options, chosen, choose) {
  const button = ([value, ...content]) =>
    h("button", { "aria-pressed": value === chosen, "data-key": value, onclick: () => choose(value) }, content);
  return h("div.segments", { role: "group", "aria-label": label }, options.map(button));
}

/** Labelled values. `pairs` are [name, content], and a plain string keeps its line breaks. */
export function namedTexts(pairs) {
  const value = (content) => (typeof content === "string" ? h("div.text", null, content) : content);
  return h(
    "dl",
    null,
    pairs.map(([name, content]) => [h("dt", null, name), h("dd", null, value(content))]),
  );
}

/** A folded section. `build` makes its content when it first opens, so that long traces draw quickly. */
export function folded(tag, summary, build, attributes = {}) {
  const complete = () => element.children.length === 1 && fill(element.appendChild(h("div")), build());
  const element = h(tag, { ...attributes, ontoggle: complete }, h("summary", null, summary));
  if (element.open) complete();
  return element;
}

export const counted = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;

export const thousands = (number) => number.toLocaleString("en-US");
