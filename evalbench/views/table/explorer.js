import { Table } from "./app.js";

/** The table as an anywidget: pages come from the kernel, and the selection goes back to it. */
function render({ model, el }) {
  const waiting = new Map();
  const view = Math.random();
  let asked = 0;
  const onPage = ({ id, page }) => {
    waiting.get(id)?.(page);
    waiting.delete(id);
  };
  const source = (query, offset, limit) =>
    new Promise((resolve) => {
      const id = `${view}:${asked++}`;
      waiting.set(id, resolve);
      model.send({ id, query, offset, limit });
    });
  const picks = {
    has: (position) => model.get("picked").includes(position),
    toggle(position) {
      if (position === undefined) return;
      const others = model.get("picked").filter((picked) => picked !== position);
      model.set("picked", picks.has(position) ? others : [...others, position]);
      model.save_changes();
    },
  };
  model.on("msg:custom", onPage);
  new Table(el.appendChild(document.createElement("div")), model.get("table"), source, picks);
  return () => model.off("msg:custom", onPage);
}

export default { render };
