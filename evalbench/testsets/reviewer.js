import { fill, h, thousands } from "../display/table/dom.js";
import { follow, Kernel, keyOf, mount } from "../display/table/kernel.js";

/** The panel for going through cases. It moves on at once, and counts a decision only when the kernel has saved it. */
function render({ model, el }) {
  const cases = model.get("cases").items;
  const kernel = new Kernel(model);
  const undecided = model.get("saved").marks.findIndex((one) => !one.decision);
  /** One past the last case is the end, so that one key too many changes nothing. */
  let index = undecided < 0 ? cases.length : undecided;

  // The controls are made once. One that was replaced while the mouse was down would miss the click.
  const textBox = (name, label) =>
    h("textarea", { dir: "auto", "aria-label": label, onchange: (event) => send({ [name]: event.target.value }) });
  const boxes = { question: textBox("question", "Question"), expected: textBox("expected", "Answer") };
  const choice = (decision) =>
    h("button", { onclick: () => decide(decision) }, decision, h("span.count", null, decision[0]));
  const choices = { keep: choice("keep"), drop: choice("drop") };
  const mover = (title, text, step) => h("button", { "aria-label": title, onclick: () => move(step) }, text);
  const [count, where, problem] = [h("div.pager"), h("strong"), h("p.error")];
  const [source, passage] = [h("div.muted.text"), h("div.text.output")];
  const halves = h(
    "div.halves",
    null,
    h("div", null, h("div.muted", null, "Question"), boxes.question, h("div.muted", null, "Answer"), boxes.expected),
    h("div", null, source, passage),
  );
  const end = h("div.nothing.muted", null, "That was the last one. The cases are in .df. Press ← to go back.");
  const help = "Click here, then: k keep · d drop · e edit, and Enter to end · ← → move · Backspace undecides";
  const panel = h(
    "div.panel.reviewer",
    { tabindex: 0, onkeydown },
    h("div.casebar", null, where, count),
    halves,
    end,
    h(
      "div.toolbar",
      null,
      h("div.segments", null, Object.values(choices)),
      h("div.pager", null, mover("Previous", "‹", -1), mover("Next", "›", 1)),
    ),
    h("footer", null, h("span.small", null, help), problem, kernel.notice),
  );
  mount(el, panel);

  /** The case on show, with what is saved for it and the changes that are on their way. */
  function current() {
    const changes = kernel.pending.filter((message) => message.index === index).map((message) => message.change);
    return Object.assign({}, cases[index], model.get("saved").marks[index], ...changes);
  }

  function send(change) {
    const isSent = index < cases.length && kernel.send({ index, change });
    drawState();
    return isSent;
  }

  function decide(decision) {
    panel.focus(); // Leaving a box sends its edit, which must go before the case changes.
    if (send({ decision })) move(1);
  }

  function move(step) {
    panel.focus();
    index = Math.min(Math.max(index + step, 0), cases.length);
    drawCase();
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const typing = event.shiftKey ? {} : { enter: () => panel.focus(), escape: () => panel.focus() };
    const commands = {
      k: () => event.repeat || decide("keep"),
      d: () => event.repeat || decide("drop"),
      e: () => boxes.question.focus(),
      backspace: () => send({ decision: null }),
      arrowright: () => move(1),
      arrowleft: () => move(-1),
    };
    const action = (event.target.matches("textarea") ? typing : commands)[keyOf(event)];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  /** Only when another case comes on show, so that a reply from the kernel disturbs no typing. */
  function drawCase() {
    const isAtEnd = index === cases.length;
    halves.hidden = isAtEnd;
    end.hidden = !isAtEnd;
    fill(where, isAtEnd ? "The end" : `Case ${thousands(index + 1)}`);
    drawState();
    if (isAtEnd) return;
    const shown = current();
    for (const [name, box] of Object.entries(boxes)) box.value = shown[name];
    const text = shown.passage || shown.quote;
    const at = shown.quote ? text.indexOf(shown.quote) : -1;
    const quote = h("mark", null, shown.quote);
    fill(source, shown.source || (text && "The documents should not answer this. It was written from:"));
    fill(passage, at < 0 ? text : [text.slice(0, at), quote, text.slice(at + shown.quote.length)]);
    passage.hidden = !text;
    passage.scrollTop = at < 0 ? 0 : quote.offsetTop - passage.clientHeight / 3;
  }

  function drawState() {
    const saved = model.get("saved");
    kernel.answered(saved.answered);
    const [kept, dropped] = ["keep", "drop"].map((one) => saved.marks.filter((mark) => mark.decision === one).length);
    const text = `${thousands(kept)} kept and ${thousands(dropped)} dropped, of ${thousands(cases.length)}`;
    fill(count, h("progress", { value: kept + dropped, max: cases.length }), h("span.muted", null, text));
    for (const [decision, button] of Object.entries(choices)) {
      button.setAttribute("aria-pressed", current().decision === decision);
      button.disabled = index === cases.length;
    }
    fill(problem, saved.problem);
  }

  drawCase();
  return follow(model, { saved: drawState });
}

export default { render };
