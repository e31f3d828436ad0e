import { fill, h } from "./dom.js";

const PATIENCE = 2000;

/** The class that Jupyter gives a widget whose kernel has gone. */
export const NO_KERNEL = "jupyter-widgets-disconnected";

/** A widget's place in the page: a shadow root with our styles, where the notebook's shortcuts do not apply. */
export function mount(el, ...children) {
  const host = el.appendChild(document.createElement("div"));
  host.setAttribute("data-lm-suppress-shortcuts", "true");
  host.attachShadow({ mode: "open" }).append(h("style", null, STYLE), h("div.evalbench", null, children));
}

/** Sends messages to the kernel, and keeps each in `pending` until it is answered. `notice` says when none is. */
export class Kernel {
  /** @type {Record<string, any>[]} */
  pending = [];
  notice = h("p.error", { role: "alert" });
  #model;
  #timer;

  constructor(model) {
    this.#model = model;
  }

  /** False if there is no kernel to send to. */
  send(message) {
    const sent = { ...message, id: String(Math.random()) };
    try {
      this.#model.send(sent);
    } catch {
      fill(this.notice, "The kernel has gone, so that was not saved. Run this cell again to carry on.");
      return false;
    }
    if (this.pending.push(sent) === 1) this.#wait();
    return true;
  }

  /** The kernel answers in order, so this settles the earlier messages too. */
  answered(id) {
    if (!this.pending.splice(0, this.pending.findIndex((message) => message.id === id) + 1).length) return;
    fill(this.notice);
    this.#wait();
  }

  #wait() {
    clearTimeout(this.#timer);
    const silence = "Not saved yet: the kernel is busy, or has restarted. After a restart, run this cell again.";
    if (this.pending.length) this.#timer = setTimeout(() => fill(this.notice, silence), PATIENCE);
  }
}

/** In lower case. On a layout with other letters, such as Russian, a key stands for the Latin letter in its place. */
export function keyOf(event) {
  return (/^[ -~]+$/.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
}

/** Calls each function now, and whenever its trait changes. Returns what undoes that. */
export function follow(model, drawers) {
  for (const [trait, draw] of Object.entries(drawers)) {
    model.on(`change:${trait}`, draw);
    draw();
  }
  return () => {
    for (const [trait, draw] of Object.entries(drawers)) model.off(`change:${trait}`, draw);
  };
}
