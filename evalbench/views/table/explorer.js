import { Table } from "./app.js";

/** The table as an anywidget. Pages come from the kernel, and all views of it share one query and one set of ticks. */
function render({ model, el }) {
  const waiting = new Map();
  const onPage = ({ id, page }) => {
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
  const listeners = { "change:query": () => table.show(shared()), "change:picked": () => table.show(shared()) };
  for (const [event, listener] of Object.entries(listeners)) model.on(event, listener);
  return () => {
    for (const [event, listener] of Object.entries({ ...listeners, "msg:custom": onPage })) model.off(event, listener);
  };
}

export default { render };
