import { filterButtons, listChoices } from "./cases/controls.js";
import { caseView, diffModes } from "./cases/detail.js";
import { casesTable } from "./cases/list.js";
import { counted, fill, h, segments, thousands } from "./dom.js";
import { summaryView } from "./summary/summary.js";

const NOTICEABLE_WAIT = 500;

/** The whole table, in a shadow root so that no style leaks in or out. */
export class Table {
  /** @type {Page} */
  page = { cases: [], pool: [], counts: {}, totals: null };
  cursor = 0; // A position among all the matching cases.
  isOpen = false;
  diffMode = "plain";
  requests = 0;
  loaded = "";

  /**
   * @param {HTMLElement} host
   * @param {Layout} layout
   * @param {Source} source
   * @param {Shared} state
   * @param {(changes: Partial<Shared>) => void} [share] Hands changes to Python, which passes them on to `show`.
   */
  constructor(host, layout, source, state, share) {
    this.layout = layout;
    this.source = source;
    this.state = state;
    this.share = share;
    this.parts = {
      summary: h("div"),
      filters: h("div"),
      choices: h("div.choices"),
      selection: h("div.selection"),
      waiting: h("div.waiting-note", { "aria-live": "polite" }),
      body: h("div"),
      footer: h("footer"),
    };
    this.search = h("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": "Search",
      oninput: () => this.ask({ search: this.search.value }),
    });
    const { summary, filters, choices, selection, waiting, body, footer } = this.parts;
    this.panel = h(
      "div.panel",
      { tabindex: 0, "aria-label": "Cases", onkeydown: (event) => this.onKey(event) },
      body,
      footer,
    );
    host.setAttribute("data-lm-suppress-shortcuts", "true"); // Or JupyterLab takes the keys for itself.
    const toolbar = h("div.toolbar", null, filters, this.search, choices);
    host
      .attachShadow({ mode: "open" })
      .append(h("style", null, STYLE), h("div.evalbench", null, summary, toolbar, selection, waiting, this.panel));
    this.show(state);
  }

  get query() {
    return this.state.query;
  }

  get total() {
    return this.page.counts[this.query.filter] ?? 0;
  }

  get offset() {
    return this.cursor - (this.cursor % this.layout.pageSize);
  }

  /** @type {Ask} */
  ask = (changes) => {
    const query = { ...this.query, ...changes };
    if (this.share) this.share({ query });
    else this.show({ ...this.state, query });
  };

  /** @param {Shared} state */
  show(state) {
    if (JSON.stringify(state.query) !== JSON.stringify(this.query)) [this.isOpen, this.cursor] = [false, 0];
    this.state = state;
    this.search.value = this.query.search;
    const { score, baselines, variant, facets } = this.query;
    const subject = JSON.stringify([score, baselines, variant, facets.Finding]);
    const { summary } = this.parts;
    const showsCauses = Boolean(summary.querySelector(".causes[open]"));
    if (subject !== this.summarised) fill(summary, summaryView(this.layout, this.query, this.ask, showsCauses));
    this.summarised = subject;
    this.moveTo(this.cursor);
  }

  /** Ticks or unticks a row of this page, and goes on from there by keyboard. */
  toggle = (row) => {
    const [position, { picked }] = [this.page.cases[row]?.position, this.state];
    if (position === undefined) return;
    this.cursor = this.offset + row;
    this.panel.focus({ preventScroll: true });
    this.share?.({
      picked: picked.includes(position) ? picked.filter((other) => other !== position) : [...picked, position],
    });
  };

  async moveTo(cursor) {
    this.cursor = cursor;
    const [request, wanted] = [++this.requests, JSON.stringify([this.state, this.offset])];
    if (wanted !== this.loaded) {
      const say = () => fill(this.parts.waiting, "Waiting for the kernel. The table will follow when it is free.");
      const timer = setTimeout(say, NOTICEABLE_WAIT);
      const page = await this.source(this.query, this.offset, this.layout.pageSize);
      clearTimeout(timer);
      fill(this.parts.waiting);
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
      x: () => this.toggle(this.cursor - this.offset),
      "/": () => this.search.focus(),
      Enter: event.target === this.panel && (() => this.setOpen(!this.isOpen)),
    };
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  }

  draw() {
    const { layout, query, page, parts } = this;
    fill(parts.filters, filterButtons(layout, query, page, this.ask));
    fill(parts.choices, listChoices(layout, query, this.ask));
    const row = this.cursor - this.offset;
    if (this.isOpen) {
      fill(
        parts.body,
        this.caseBar(page.cases[row]),
        caseView(layout, query, page.pool, page.cases[row], this.diffMode),
      );
    } else {
      const scrolled = parts.body.querySelector(".scroll")?.scrollLeft ?? 0;
      const picks = this.share && { has: (position) => this.state.picked.includes(position), toggle: this.toggle };
      const open = (index) => this.setOpen(true, this.offset + index);
      fill(parts.body, h("div.scroll", null, casesTable(layout, query, page, row, open, picks)));
      parts.body.firstChild.scrollLeft = scrolled;
    }
    fill(parts.selection, this.share && this.selection());
    fill(parts.footer, this.footer());
    if (this.panel.matches(":focus"))
      parts.body.querySelector("[aria-selected=true], .casebar")?.scrollIntoView({ block: "nearest" });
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

  /** What `selection` holds in Python. */
  selection() {
    const { ticked = 0 } = this.page;
    const hidden = this.state.picked.length - ticked;
    return [
      `Selection: ${ticked ? counted(ticked, "ticked case") : counted(this.total, "matching case")}.`,
      hidden > 0 && ` The filters hide ${counted(hidden, "ticked case")}.`,
      ticked + hidden > 0 && [
        " ",
        h("button.link", { onclick: () => this.share?.({ picked: [] }) }, "Clear the ticks"),
      ],
    ];
  }

  /** Says so if matching cases may be missing, because they did not fit in the page. */
  shortfall() {
    const all = this.page.totals?.[this.query.filter];
    if (all === this.total) return null;
    const shown =
      all === undefined
        ? `Not all ${thousands(this.layout.total)} cases are in this page`
        : `${thousands(this.total)} of ${thousands(all)} shown`;
    return h("span.warn", null, this.layout.isShared ? `${shown}.` : `${shown}; .explore() reaches all.`);
  }

  footer() {
    const { pageSize } = this.layout;
    const jump = this.panel.querySelector(".differences button") ? " · f first difference" : "";
    const keys = this.isOpen
      ? `↑↓ other cases · d diff${jump} · Esc back`
      : `↑↓ move · Enter open · / search${this.share ? " · x tick" : ""}`;
    return [
      h("span.small", null, keys),
      this.shortfall(),
      !this.isOpen && this.total > 0 && this.pager(this.offset, pageSize),
    ];
  }
}
