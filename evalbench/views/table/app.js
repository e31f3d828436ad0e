import { caseView, diffModes } from "./cases/detail.js";
import { fill, h, segments, thousands } from "./dom.js";
import { casesTable, filterButtons, listChoices } from "./cases/list.js";
import { summaryView } from "./summary/summary.js";

/**
 * The whole table, in a shadow root so that no style leaks in or out.
 * `source(query, offset, limit)` gives a page of cases. `picks`, if given, holds the ticked ones.
 */
export class Table {
  constructor(host, layout, source, picks) {
    Object.assign(this, { layout, source, picks });
    this.query = layout.query;
    this.cursor = 0; // A position among all the matching cases.
    this.isOpen = false;
    this.diffMode = "plain";
    this.requests = 0;
    this.parts = { summary: h("div"), filters: h("div"), choices: h("div.choices"), body: h("div"), footer: h("footer") };
    this.search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: () => this.ask({ search: this.search.value }) });
    const { summary, filters, choices, body, footer } = this.parts;
    this.panel = h("div.panel", { tabindex: 0, "aria-label": "Cases", onkeydown: (event) => this.onKey(event) }, body, footer);
    host.setAttribute("data-lm-suppress-shortcuts", "true"); // Or JupyterLab takes the keys for itself.
    const toolbar = h("div.toolbar", null, filters, this.search, choices);
    host.attachShadow({ mode: "open" }).append(h("style", null, STYLE), h("div.evalbench", null, summary, toolbar, this.panel));
    this.drawSummary();
    this.moveTo(0);
  }

  get total() {
    return this.page.counts[this.query.filter];
  }

  get offset() {
    return this.cursor - (this.cursor % this.layout.pageSize);
  }

  ask = (changes) => {
    this.query = { ...this.query, ...changes };
    this.search.value = this.query.search;
    this.isOpen = false;
    if ("score" in changes || "baselines" in changes || "variant" in changes || "finding" in changes) this.drawSummary();
    this.moveTo(0);
  };

  async moveTo(cursor) {
    this.cursor = cursor;
    const [request, wanted] = [++this.requests, JSON.stringify([this.query, this.offset])];
    if (wanted !== this.loaded) {
      const page = await this.source(this.query, this.offset, this.layout.pageSize);
      if (request !== this.requests) return; // A later request has overtaken this one.
      [this.page, this.loaded] = [page, wanted];
    }
    this.draw();
  }

  step(by) {
    this.moveTo(Math.max(0, Math.min(this.total - 1, this.cursor + by)));
  }

  setOpen(isOpen, cursor = this.cursor) {
    this.isOpen = isOpen && this.total > 0;
    this.panel.focus({ preventScroll: true });
    this.moveTo(cursor);
  }

  setDiffMode = (mode) => {
    this.diffMode = mode;
    this.draw();
  };

  onKey(event) {
    const modes = diffModes(this.layout, this.query).map(([mode]) => mode);
    const stride = this.isOpen ? 1 : this.layout.pageSize;
    const actions = {
      ArrowDown: () => this.step(1),
      ArrowUp: () => this.step(-1),
      j: () => this.step(1),
      k: () => this.step(-1),
      ArrowRight: () => this.step(stride),
      ArrowLeft: () => this.step(-stride),
      Escape: () => this.setOpen(false),
      d: () => this.setDiffMode(modes[(modes.indexOf(this.diffMode) + 1) % modes.length]),
      f: () => this.panel.querySelector(".differences button")?.click(),
      x: () => (this.picks?.toggle(this.page.cases[this.cursor - this.offset]?.position), this.draw()),
      "/": () => this.search.focus(),
      Enter: event.target === this.panel && (() => this.setOpen(!this.isOpen)),
    };
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  }

  drawSummary() {
    const contrast = this.layout.contrasts.find(({ baselines }) => String(baselines) === String(this.query.baselines));
    fill(this.parts.summary, summaryView(this.layout, contrast, this.query, this.ask));
  }

  draw() {
    const { layout, query, page, parts } = this;
    fill(parts.filters, filterButtons(layout, query, page.counts, this.ask));
    fill(parts.choices, listChoices(layout, query, this.ask));
    const row = this.cursor - this.offset;
    if (this.isOpen) {
      fill(parts.body, this.caseBar(page.cases[row]), caseView(layout, query, page.pool, page.cases[row], this.diffMode));
    } else {
      const scrolled = parts.body.querySelector(".scroll")?.scrollLeft ?? 0;
      const open = (index) => this.setOpen(true, this.offset + index);
      fill(parts.body, h("div.scroll", null, casesTable(layout, query, page, row, open, this.picks)));
      parts.body.firstChild.scrollLeft = scrolled;
    }
    fill(parts.footer, this.footer());
    if (this.panel.matches(":focus")) parts.body.querySelector("[aria-selected=true], .casebar")?.scrollIntoView({ block: "nearest" });
  }

  caseBar(item) {
    const modes = diffModes(this.layout, this.query);
    return h(
      "div.casebar",
      null,
      h("button", { onclick: () => this.setOpen(false) }, "← All cases"),
      h("strong", null, `Case ${this.layout.hasIds ? item.id : item.position + 1}`),
      modes.length > 1 && segments("Outputs", modes, this.diffMode, this.setDiffMode),
      this.pager(this.cursor, 1),
    );
  }

  pager(first, stride) {
    const last = Math.min(first + stride, this.total);
    const range = stride > 1 ? `${thousands(first + 1)}–${thousands(last)}` : thousands(last);
    const button = (label, text, by, disabled) =>
      h("button", { "aria-label": label, "data-key": label, disabled, onclick: () => this.moveTo(first + by) }, text);
    return h(
      "div.pager",
      null,
      h("span.muted", null, `${range} of ${thousands(this.total)}`),
      button("Previous", "‹", -stride, first === 0),
      button("Next", "›", stride, last >= this.total),
    );
  }

  footer() {
    const { cases, total, pageSize } = this.layout;
    const jump = this.panel.querySelector(".differences button") ? " · f first difference" : "";
    const keys = this.isOpen ? `↑↓ other cases · d diff${jump} · Esc back` : `↑↓ move · Enter open · / search${this.picks ? " · x select" : ""}`;
    const cut = cases?.length < total && `This holds the ${thousands(cases.length)} most telling of ${thousands(total)} cases; .explore() reaches all.`;
    return [h("span.small", null, keys), cut && h("span.warn", null, cut), !this.isOpen && this.total > 0 && this.pager(this.offset, pageSize)];
  }
}
