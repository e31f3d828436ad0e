import { dropdown, fill, h, thousands } from "../../display/table/dom.js";
import { follow, Kernel, mount, NO_KERNEL } from "../../display/table/kernel.js";

const TYPING_PAUSE = 150;

/** The playground's editor and buttons. Every message has the texts on screen, so no click can overtake the typing. */
function render({ model, el }) {
  const setup = model.get("setup");
  const kernel = new Kernel(model);
  let revision = null;
  let typing;
  let drawnHistory;
  let hasMistake = false;
  let isGone = el.classList.contains(NO_KERNEL);

  const box = (tag, label, attributes, text) =>
    h(
      tag,
      {
        placeholder: label,
        "aria-label": label,
        dir: "auto",
        spellcheck: "false",
        oninput,
        onchange: () => send("edit"),
        ...attributes,
      },
      text,
    );
  const boxes = {
    system: box("textarea", "System prompt", { rows: 2 }),
    user: box("textarea", "User prompt", { rows: 5 }),
    model: box("input", "Model", { list: "models" }),
    parameters: box("input", "Parameters", { placeholder: "temperature=0, max_tokens=100" }),
  };
  const examples = h("div.examples");
  const addExample = h("button", { onclick: () => changeExamples([...texts().examples, ["", ""]]) }, "Add an example");
  const caseNumber = box("input", "Case", { type: "number", value: 1, min: 1, max: setup.all });
  const button = (tag, action, text) => h(tag, { onclick: () => send(action) }, text);
  const buttons = {
    sample: button("button.primary", "sample", `Run on ${thousands(setup.sample)}`),
    all: button("button", "all", `Run on all ${thousands(setup.all)}`),
    suggest: button("button", "suggest", "Suggest"),
    check: button("button", "check", `Final check on ${thousands(setup.heldOut)} held out`),
    stop: button("button", "stop", "Stop"),
    drop: button("button", "drop", "Give up waiting"),
    advice: button("button.advice", "advice"),
  };
  buttons.all.hidden = setup.all === setup.sample;
  buttons.suggest.hidden = !setup.canSuggest;
  buttons.check.hidden = !setup.heldOut;
  const [preview, choices, status, code] = [
    h("div.rendered"),
    h("fieldset.toolbar"),
    h("div", { role: "status" }),
    h("pre"),
  ];
  const readOnly = h("p.note.warn", null, "The kernel has gone, so this is read-only. Run the cell again to carry on.");
  const variables = setup.columns.map((name) => h("code", null, `{{ ${name} }}`));
  const rows = {
    System: boxes.system,
    Examples: [examples, addExample],
    User: boxes.user,
    Columns: h("div.badges", null, variables),
    Model: boxes.model,
    Parameters: boxes.parameters,
  };
  mount(
    el,
    h(
      "div.playground",
      null,
      readOnly,
      h(
        "div.halves",
        null,
        h(
          "dl",
          null,
          Object.entries(rows).map(([name, control]) => [h("dt", null, name), h("dd", null, control)]),
        ),
        h("div", null, h("label", null, h("span.muted", null, "As the model sees case"), caseNumber), preview),
      ),
      h(
        "datalist",
        { id: "models" },
        setup.models.map((value) => h("option", { value })),
      ),
      h("details", null, h("summary", null, "Code for this prompt"), code),
      h("div.toolbar", null, Object.values(buttons)),
      choices,
      status,
      kernel.notice,
    ),
  );

  const boxesIn = (element) => [...element.querySelectorAll("textarea")];
  const texts = () => ({
    ...Object.fromEntries(Object.entries(boxes).map(([name, one]) => [name, one.value])),
    examples: [...examples.children].map((row) => boxesIn(row).map((one) => one.value)),
  });

  function load(given) {
    for (const [name, one] of Object.entries(boxes)) one.value = given[name];
    drawExamples(given.examples);
  }

  /** @param {string[][]} pairs A message and its reply. */
  function drawExamples(pairs) {
    const row = (pair, at) => {
      const part = (name, text) =>
        box("textarea", `Example ${at + 1}: ${name.toLowerCase()}`, { placeholder: name, rows: 1 }, text);
      const remove = () => changeExamples(texts().examples.filter((_, other) => other !== at));
      const button = h("button", { "aria-label": `Remove example ${at + 1}`, onclick: remove }, "×");
      return h("div", null, part("Message", pair[0]), part("Reply", pair[1]), button);
    };
    fill(examples, pairs.map(row));
  }

  function changeExamples(pairs) {
    const isAdded = pairs.length > examples.children.length;
    drawExamples(pairs);
    (isAdded ? boxesIn(examples).at(-2) : addExample).focus();
    oninput();
  }

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(() => send("edit"), TYPING_PAUSE);
    hasMistake = false; // It may be mended now, and the kernel checks before it runs anything.
    drawHistory();
  }

  function send(action, details) {
    clearTimeout(typing);
    const position = Math.min(Math.max(Math.trunc(caseNumber.valueAsNumber) || 1, 1), setup.all) - 1;
    return kernel.send({ action, texts: texts(), revision, case: position, ...details });
  }

  function open(name) {
    const opened = model.get("history").entries[name];
    if (opened && send("open", { name, opened })) load(opened);
    drawHistory();
  }

  function drawEditor() {
    const editor = model.get("editor");
    kernel.answered(editor.answered);
    if (editor.revision !== revision) {
      if (revision !== null) send("edit"); // What was being typed is kept as a draft.
      load(editor.texts);
      revision = editor.revision;
      drawHistory();
    }
    const messages = editor.preview?.map(([role, text]) => [
      h("div.small", null, role),
      text && h(role === "system" ? "div.text.output.system" : "div.text.output", null, text),
    ]);
    fill(preview, messages ?? h("p.error", null, `✗ ${editor.problem}`));
    fill(code, editor.code ?? "The prompt has a mistake.");
    hasMistake = !messages && holds(editor.texts);
    drawStatus();
  }

  function holds(given) {
    return Object.entries(texts()).every(([part, text]) => JSON.stringify(given[part]) === JSON.stringify(text));
  }

  function drawHistory() {
    const history = model.get("history");
    const { entries, changes, baselines, baseline, looks } = history;
    const names = Object.keys(entries);
    const current = names.findLast((name) => holds(entries[name])) ?? "";
    drawStatus();
    const wanted = JSON.stringify([history, current]);
    if (wanted === drawnHistory) return;
    drawnHistory = wanted;
    const options = (all) => all.map((name) => [name, changes[name] ? `${name}: ${changes[name]}` : name]);
    const usual = history.showsFinalCheck ? "the first attempt" : "the previous attempt";
    fill(
      choices,
      names.length > 0 &&
        dropdown("Go back to", [...(current ? [] : [["", "an edit, not run"]]), ...options(names)], current, open),
      current &&
        names.length > 1 &&
        h("button", { onclick: () => send("remove", { name: current }) }, `Remove ${current}`),
      baselines.length > 1 &&
        dropdown("Compare with", [[null, usual], ...options(baselines)], baseline, (name) =>
          send("baseline", { name }),
        ),
      looks > 0 && h(looks > 1 ? "span.warn" : "span.muted", null, `Looks at the held-out cases: ${looks}`),
    );
  }

  function drawStatus() {
    const { line, problem, isRunning = false, isWaiting } = isGone ? {} : model.get("status");
    const isLocked = isRunning || isGone;
    readOnly.hidden = !isGone;
    for (const one of [...Object.values(boxes), ...boxesIn(examples), caseNumber]) one.readOnly = isGone;
    for (const one of [addExample, ...examples.querySelectorAll("button")]) one.disabled = isGone;
    for (const control of [choices, buttons.advice]) control.disabled = isLocked;
    for (const control of [buttons.sample, buttons.all, buttons.suggest]) control.disabled = isLocked || hasMistake;
    const { entries, finalBaseline, advice } = model.get("history");
    fill(buttons.advice, advice);
    buttons.check.disabled = isLocked || hasMistake || !finalBaseline || holds(entries[finalBaseline]);
    buttons.check.title = `Compares a changed prompt with ${finalBaseline ?? "the first attempt"}`;
    buttons.stop.disabled = !isRunning;
    buttons.drop.hidden = !isWaiting;
    fill(status, line && h("p.note.muted", null, line), problem && h("p.note.error", null, `✗ ${problem}`));
  }

  // The kernel has gone or come back. Jupyter tells which by a class on the box around this widget, a moment later.
  model.on("comm_live_update", () =>
    setTimeout(() => {
      isGone = Boolean(el.parentElement?.closest(`.${NO_KERNEL}`));
      drawStatus();
    }),
  );
  return follow(model, { editor: drawEditor, history: drawHistory, status: drawStatus });
}

export default { render };
