import { Table } from "./app.js";
import { inlineSource } from "./cases/query.js";

/**
 * Defines the element that follows an output's static HTML and data. Being a custom element, it starts
 * whenever it enters the page, which in JupyterLab can be long after its script has run.
 * @param {string} name
 */
export function define(name) {
  if (customElements.get(name)) return;
  customElements.define(
    name,
    class extends HTMLElement {
      connectedCallback() {
        if (this.shadowRoot) return;
        const data = /** @type {Element} */ (this.previousElementSibling);
        const layout = JSON.parse(data.textContent);
        new Table(this, layout, inlineSource(layout), { query: layout.query, picked: [] });
        data.previousElementSibling?.remove();
      }
    },
  );
}
