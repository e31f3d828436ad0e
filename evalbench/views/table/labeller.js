import { fill, h, namedTexts } from "./dom.js";
import { withMedia } from "./media.js";

/** The labelling panel. It moves on only once the kernel has saved, so what it shows is what is stored. */
function render({ model, el }) {
  const host = el.appendChild(document.createElement("div"));
  host.setAttribute("data-lm-suppress-shortcuts", "true");
  const [content, buttons, footer] = [h("div"), h("div.toolbar"), h("footer")];
  const textBox = (label) => h("input", { type: "text", placeholder: label, "aria-label": label, onchange: () => send(item().label, 0) });
  const [note, correction] = [textBox("Note (n)"), textBox("Corrected answer (c)")];
  const panel = h("div.panel.labeller", { tabindex: 0, onkeydown }, content, h("div.toolbar", null, note, correction), buttons, footer);
  host.attachShadow({ mode: "open" }).append(h("style", null, STYLE), h("div.evalbench", null, panel));
  const item = () => model.get("item");
  let shownIndex = null;
  let unanswered;

  function send(label, step) {
    model.send({ index: item().index, label, note: note.value, correction: correction.value, step });
    clearTimeout(unanswered);
    const silence = "Not saved yet: the kernel is busy, or has restarted. After a restart, run this cell again.";
    unanswered = setTimeout(() => fill(footer, h("span.error", null, silence)), 2000);
  }

  function keysOf(labels) {
    return labels.map((label, index) => (String(labels) === "pass,fail" ? label[0] : String(index + 1)));
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { labels, label } = item();
    const typing = { Enter: () => panel.focus(), Escape: () => panel.focus() };
    const commands = {
      ...Object.fromEntries(keysOf(labels).map((key, index) => [key, () => event.repeat || send(labels[index], 1)])),
      ArrowRight: () => send(label, 1),
      ArrowLeft: () => send(label, -1),
      Backspace: () => send(null, 0),
      n: () => note.focus(),
      c: () => correction.focus(),
    };
    const action = (event.target.matches("input") ? typing : commands)[event.key];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  function draw() {
    clearTimeout(unanswered);
    const { question, labels, label, index, size, done, fields, output, pool, problem } = item();
    if (index !== shownIndex) [note.value, correction.value, shownIndex] = [item().note, item().correction, index];
    const count = done === size ? h("span.change.better", null, `✓ All ${size} labelled`) : h("span.muted", null, `${done} of ${size} labelled`);
    fill(
      content,
      h("div.casebar", null, h("strong", null, question), h("div.pager", null, h("progress", { value: done, max: size }), count)),
      namedTexts(fields.map(([name, text]) => [name, h("div.text", null, withMedia(pool, text))])),
      h("div.text.output", null, output ? withMedia(pool, output) : h("span.absent", null, "empty")),
    );
    const keys = keysOf(labels);
    const choice = (name, position) =>
      h("button", { "aria-pressed": name === label, "data-key": `label${position}`, onclick: () => send(name, 1) }, name, h("span.count", null, keys[position]));
    const move = (title, text, step, disabled) => h("button", { "aria-label": title, "data-key": title, disabled, onclick: () => send(label, step) }, text);
    fill(
      buttons,
      h("div.segments", null, labels.map(choice)),
      h("div.pager", null, h("span.muted", null, `Output ${index + 1}`), move("Previous", "‹", -1, index === 0), move("Next", "›", 1, index === size - 1)),
    );
    fill(footer, h("span.small", null, `Click here, then: ${keys.join(" ")} label · ← → move · Backspace clears`), problem && h("span.error", null, problem));
  }

  model.on("change:item", draw);
  draw();
  return () => model.off("change:item", draw);
}

export default { render };
