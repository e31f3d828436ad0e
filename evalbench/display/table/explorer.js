import { Table } from "./app.js";
import { NO_KERNEL } from "./kernel.js";

const FIRST_PAGE_WAIT = 4000;

/**
 * The table as an anywidget. Pages come from the kernel, and all views of it share one query and one set of ticks.
 * @param {{model: WidgetModel, el: HTMLElement}} view
 */
function render({ model, el }) {
  const waiting = new Map();
  // An exported page draws the widget from its saved state, and then nothing answers. See `views/plain_view.py`.
  const silence = setTimeout(() => el.classList.add(NO_KERNEL), FIRST_PAGE_WAIT);
  const onPage = ({ id, page }) => {
    clearTimeout(silence);
    el.classList.remove(NO_KERNEL);
    waiting.get(id)?.(page);
    waiting.delete(id);
  };
  /** @type {Source} */
  const source = (query, offset, limit) =>
    new Promise((resolve) => {
      const id = String(Math.random());
      waiting.set(id, resolve);
      model.send({ id, query, picked: model.get("picked"), offset, limit });
    });
  const shared = () => ({ query: model.get("query"), picked: model.get("picked") });
  /** @param {Partial<Shared>} changes */
  const share = (changes) => {
    for (const [trait, value] of Object.entries(changes)) model.set(trait, value);
    model.save_changes();
  };
  model.on("msg:custom", onPage);
  const table = new Table(el.appendChild(document.createElement("div")), model.get("table"), source, shared(), share);
  const listeners = {
    "change:query": () => table.show(shared()),
    "change:picked": () => table.show(shared()),
    // The kernel has gone or come back. If it answers, `onPage` shows the table again.
    comm_live_update: () => {
      el.classList.add(NO_KERNEL);
      source(model.get("query"), 0, 0).catch(() => {});
    },
  };
  for (const [event, listener] of Object.entries(listeners)) model.on(event, listener);
  return () => {
    for (const [event, listener] of Object.entries({ ...listeners, "msg:custom": onPage })) model.off(event, listener);
  };
}

export default { render };
