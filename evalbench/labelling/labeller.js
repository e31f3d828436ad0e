import { counted, fill, h, namedTexts, thousands } from "../display/table/dom.js";
import { follow, Kernel, keyOf, mount } from "../display/table/kernel.js";
import { withMedia } from "../display/table/media.js";

const SCROLL_STEP = 60;

/** The labelling panel. It moves on at once, and counts a label only when the kernel has saved it. */
function render({ model, el }) {
  const { question, labels, size } = model.get("setup");
  const kernel = new Kernel(model);
  const keys = labels.map((label, position) => (String(labels) === "pass,fail" ? label[0] : String(position + 1)));
  let index = model.get("saved").place;
  /** @type {Record<string, any> | null} The output on show, and what its boxes held when they were last sent. */
  let drawn = null;
  /** @type {{at: number, title: HTMLElement, card: HTMLElement}[]} The outputs of the case on show. */
  let cards = [];
  let isAtEnd = false; // No output is on show then, so that one key too many changes no label.

  // The controls are made once. One that was replaced while the mouse was down would miss the click.
  const textBox = (label) =>
    h("input", { type: "text", dir: "auto", placeholder: label, "aria-label": label, onchange: () => act({}, 0) });
  const boxes = { note: textBox("Note (n)"), correction: textBox("Corrected answer (c)") };
  const choices = labels.map((label, position) =>
    h("button", { onclick: () => choose(label) }, label, h("span.count", null, keys[position])),
  );
  const move = (step) => act({}, step, index + step === size);
  const mover = (title, text, step) => h("button", { "aria-label": title, onclick: () => move(step) }, text);
  const [count, content, where, problem] = [h("div.pager"), h("div"), h("span.muted"), h("p.error")];
  const panel = h(
    "div.panel.labeller",
    { tabindex: 0, onkeydown },
    h("div.casebar", null, h("strong", null, question), count),
    content,
    h("div.toolbar", null, Object.values(boxes)),
    h(
      "div.toolbar",
      null,
      h("div.segments", null, choices),
      h("div.pager", null, where, mover("Previous", "‹", -1), mover("Next", "›", 1)),
    ),
    h(
      "footer",
      null,
      h("span.small", null, `Click here, then: ${keys.join(" ")} label · ← → move · ↑ ↓ scroll · Backspace clears`),
      problem,
      kernel.notice,
    ),
  );
  mount(el, panel);

  /** What is saved for an output, with the changes that are on their way. */
  function mark(at = index) {
    const changes = kernel.pending.filter((message) => message.index === at).map((message) => message.change);
    return Object.assign({ label: null, note: "", correction: "" }, model.get("saved").marks[at], ...changes);
  }

  /** Sends only what the person changed, for the output on show, and then moves by `step`. */
  function act(change, step, ends = false) {
    if (isAtEnd) {
      isAtEnd = step >= 0;
      return draw();
    }
    if (drawn?.index !== index && (step >= 0 || "label" in change)) return;
    for (const [name, box] of Object.entries(boxes)) {
      if (drawn && drawn.index === index && box.value !== drawn[name]) change[name] = box.value;
    }
    const place = Math.min(Math.max(index + step, 0), size - 1);
    if (!kernel.send({ index, change, place })) return;
    Object.assign(drawn ?? {}, change);
    [index, isAtEnd] = [place, ends];
    if (ends) panel.focus(); // A button that is disabled would take the keys with it.
    draw();
  }

  function lacking() {
    return model.get("saved").marks.flatMap((_, at) => (mark(at).label ? [] : [at]));
  }

  function returnToSkipped() {
    const [first] = lacking();
    if (!isAtEnd || first === undefined) return;
    act({}, -1); // Leaves the end screen.
    act({}, first - index);
    panel.focus();
  }

  /** A first label moves on to the next output that lacks one. A changed label moves on by one, for going over them. */
  function choose(label) {
    const open = lacking();
    const next = open.includes(index) ? (open.find((at) => at > index) ?? size) : index + 1;
    const ends = next === size;
    act({ label }, ends ? 0 : next - index, ends);
  }

  function scroll(pixels) {
    for (const output of content.querySelectorAll(".output")) output.scrollBy(0, pixels);
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const typing = { enter: () => panel.focus(), escape: () => panel.focus() };
    const commands = {
      ...Object.fromEntries(keys.map((key, position) => [key, () => event.repeat || choose(labels[position])])),
      arrowright: () => move(1),
      arrowleft: () => move(-1),
      arrowdown: () => scroll(SCROLL_STEP),
      arrowup: () => scroll(-SCROLL_STEP),
      pagedown: () => scroll(5 * SCROLL_STEP),
      pageup: () => scroll(-5 * SCROLL_STEP),
      ...(isAtEnd && { enter: returnToSkipped }),
      backspace: () => act({ label: null }, 0),
      n: () => boxes.note.focus(),
      c: () => boxes.correction.focus(),
    };
    const action = (event.target.matches("input") ? typing : commands)[keyOf(event)];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  /** A case with its outputs side by side. It stays as it is while the person goes from one of them to the next. */
  function drawCase({ fields, group }, first, items, pool) {
    const named = (texts) =>
      namedTexts(texts.map(([name, text]) => [name, h("div.text", null, withMedia(pool, text))]));
    cards = items.flatMap(({ group: own, output, calls }, offset) => {
      if (own !== group) return [];
      const at = first + offset;
      const title = h("h4");
      const text = h("div.text.output", null, output ? withMedia(pool, output) : h("span.absent", null, "empty"));
      const onclick = () => at === index || act({}, at - index);
      return [{ at, title, card: h("div", { onclick }, title, calls && named([["tool calls", calls]]), text) }];
    });
    const outputs = cards.map(({ card }) => card);
    fill(content, named(fields), h(cards.length > 1 ? "div.cards" : "div.alone", null, outputs));
  }

  /** Only when another output comes on show, so that a reply from the kernel disturbs no typing or scrolling. */
  function drawOutput() {
    const { first, items, pool } = model.get("outputs");
    const item = items[index - first];
    for (const control of [...choices, ...Object.values(boxes)]) control.disabled = isAtEnd;
    if (isAtEnd || !item) {
      const text = isAtEnd ? "That was the last one. Press ← to go back." : "Waiting for the kernel…";
      const skipped = isAtEnd ? lacking().length : 0;
      const way = `Label ${counted(skipped, "skipped output")} (Enter)`;
      const button = skipped > 0 && h("button.primary", { onclick: returnToSkipped }, way);
      cards = [];
      drawn = null;
      for (const box of Object.values(boxes)) box.value = "";
      fill(content, h("div.nothing.muted", null, h("p", null, text), button));
      return;
    }
    if (!cards.some(({ at }) => at === index)) drawCase(item, first, items, pool);
    drawn = { index };
    for (const [name, box] of Object.entries(boxes)) {
      box.value = mark()[name];
      drawn[name] = box.value; // A box drops line breaks, and that is no edit.
    }
  }

  function draw() {
    const { marks, answered } = model.get("saved");
    kernel.answered(answered);
    if (isAtEnd || drawn?.index !== index) drawOutput();
    for (const [place, { at, title, card }] of cards.entries()) {
      card.setAttribute("aria-current", String(at === index));
      const number = cards.length > 1 ? place + 1 : at + 1; // Side by side, they are numbered as in a workbook.
      fill(title, `Output ${thousands(number)}`, mark(at).label && h("span.badge", null, mark(at).label));
    }
    const label = isAtEnd ? null : mark().label;
    const done = marks.filter((one) => one.label).length;
    const progress =
      done === size
        ? h("span.change.better", null, `✓ All ${thousands(size)} labelled`)
        : h("span.muted", null, `${thousands(done)} of ${thousands(size)} labelled`);
    fill(count, h("progress", { value: done, max: size }), progress);
    for (const [position, choice] of choices.entries()) choice.setAttribute("aria-pressed", labels[position] === label);
    fill(
      where,
      label && !labels.includes(label) && `Labelled “${label}” · `,
      !isAtEnd && `${cards.length > 1 ? "Label" : "Output"} ${thousands(index + 1)}`,
    );
    const unsaved = marks.findIndex((one) => one.problem);
    fill(problem, unsaved >= 0 && `Output ${thousands(unsaved + 1)} was not saved. ${marks[unsaved].problem}`);
  }

  return follow(model, { outputs: draw, saved: draw });
}

export default { render };
