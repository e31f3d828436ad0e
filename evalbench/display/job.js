import { fill, h } from "./table/dom.js";
import { follow, mount } from "./table/kernel.js";

/**
 * A running job. The summary and the failures come as HTML from `templates/job.html`, which escapes users' text.
 * @param {{model: WidgetModel, el: HTMLElement}} view
 */
function render({ model, el }) {
  const name = h("h3");
  const status = h("span.muted", { role: "status" });
  const stop = h("button", { onclick: askToStop });
  const bar = h("progress", { "aria-label": "Trials done" });
  const summary = h("div");
  const failures = h("div.failures", { onpointerleave: draw });
  failures.addEventListener("toggle", draw, { capture: true });
  mount(el, h("div.job", null, h("header", null, name, status, stop), bar, summary, failures));
  const drawn = new Map();
  let hasAsked = false;

  function askToStop() {
    model.send({});
    hasAsked = true;
    draw();
  }

  /** Only a change is drawn, so that selected text stays selected. */
  function setHtml(element, html) {
    if (drawn.get(element) !== html) element.innerHTML = html;
    drawn.set(element, html);
  }

  function draw() {
    const page = model.get("page");
    fill(name, page.name);
    fill(status, page.status);
    stop.hidden = bar.hidden = !page.isRunning;
    stop.disabled = hasAsked || page.isStopping;
    // A kernel hears of a click only between cells.
    stop.textContent = page.isStopping ? "Stopping…" : hasAsked ? "Stops after the running cell…" : "Stop";
    Object.assign(bar, { max: page.total || 1, value: page.done });
    setHtml(summary, page.summary);
    // A failure must not move away while it is being read, or about to be clicked.
    const isOpen = Boolean(failures.querySelector("[open]"));
    if (!isOpen && !failures.querySelector("summary:hover")) setHtml(failures, page.failures);
    failures.querySelector(".paused")?.toggleAttribute("hidden", !(isOpen && page.isRunning));
  }

  return follow(model, { page: draw });
}

export default { render };
