import { wordDiff } from "../diff.js";
import { folded, h, namedTexts } from "../dom.js";
import { callView, chatView, conversationSize, reasoningView, toolView, valueView } from "../trace/chat.js";
import { messagesOf, partsOf } from "../trace/pool.js";
import { timelineView } from "../trace/timeline.js";
import { outputText } from "./list.js";
import { scoreBadge } from "./scores.js";

/**
 * All that is known about a trial. Its output is shown as a diff with `against`, if that is given.
 * @param {Layout} layout
 * @param {Pool} pool
 * @param {Trial} trial
 */
export function trialView(layout, pool, trial, against) {
  const scores = layout.grades.flatMap(({ name, title }, index) => {
    const remark = trial.faults?.[name] ?? trial.reasons?.[name];
    return title === null
      ? []
      : [[title, [scoreBadge(layout, [trial], index), remark && h("span.reason", null, remark)]]];
  });
  const [isChat, isDiff] = ["conversation" in trial, against !== undefined && trial.output];
  const isFinishNews = trial.finish && (trial.error || (trial.output && trial.finish === "length"));
  return [
    trial.reasoning !== undefined && !isChat && reasoningView(pool[trial.reasoning]),
    (!isChat || isDiff || trial.error) &&
      h("div.text.output", null, isDiff ? wordDiff(against, trial.output ?? "") : outputText(pool, trial)),
    isFinishNews && h("div.small", null, `Finish reason of the last reply: ${trial.finish}`),
    scores.length > 0 && namedTexts(scores),
    isChat &&
      h(
        "div.own",
        null,
        h("div.small", null, conversationSize(pool, trial.conversation)),
        chatView(pool, trial.conversation),
      ),
    trial.timeline && traceView(pool, trial, trial.timeline),
    trial.traceback && folded("details", "Traceback", () => h("pre", null, trial.traceback), { open: true }),
    trial.usage && h("div.small", null, trial.usage),
  ];
}

/**
 * A timeline where there is a course of events, and otherwise just the prompt, tool calls and logged values.
 * @param {Pool} pool
 * @param {Trial} trial
 * @param {Timeline} timeline
 */
function traceView(pool, trial, timeline) {
  const { spans, leftOut } = timeline;
  const [models, tools, steps, logged] = ["model", "tool", "step", "logged"].map((kind) =>
    spans.filter((span) => span.kind === kind),
  );
  const isChat = "conversation" in trial;
  if (
    steps.length ||
    models.length > 1 ||
    tools.some((tool) => "start" in tool) ||
    (leftOut && !isChat) ||
    (!trial.error && models.some((model) => "error" in model))
  ) {
    const last = models.findLast(({ input }) => messagesOf(pool, input).some(({ role }) => role === "assistant"));
    return [
      timelineView(pool, timeline),
      last && !isChat && folded("details", "Conversation", () => chatView(pool, last.input, last.output)),
    ];
  }
  const [call] = models;
  const said = partsOf(messagesOf(pool, call?.output), "Text")
    .map(({ texts }) => pool[texts[0]])
    .join("");
  const prompt = () => callView(pool, { ...call, output: said && said !== trial.output ? call.output : undefined });
  const calls = () =>
    h(
      "div.calls",
      null,
      tools.map((tool) => toolView(pool, tool, `span-${spans.indexOf(tool)}`)),
    );
  return [
    tools.length > 0 && !isChat && folded("details", `Tool calls (${tools.length})`, calls, { open: true }),
    call?.input !== undefined && folded("details", "Prompt", prompt),
    logged.length > 0 &&
      folded("details", "Logged", () => namedTexts(logged.map(({ name, output }) => [name, valueView(pool, output)]))),
  ];
}
