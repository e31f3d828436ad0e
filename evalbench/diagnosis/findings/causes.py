"""Findings about outputs: no answer, a reply that was cut off, or the right answer in the wrong form."""

from collections import Counter
from collections.abc import Callable, Iterator
from statistics import median

from evalbench._util.values import as_text
from evalbench.diagnosis.findings.answers import Form, after
from evalbench.diagnosis.findings.finding import Finding, Kind, agree, quote
from evalbench.diagnosis.findings.outputs import Cause, Outputs, ReadOutput
from evalbench.diagnosis.findings.signs import repeated_ending

Wording = tuple[str, str]
"""A claim that goes on from `3 of 7 failures`, and the next step."""

_STOP_LOOPS = "More tokens will not help. Try a higher temperature, a frequency penalty or a stop sequence."
_MORE_TOKENS = "This looks like a token limit. Raise max_tokens before you change the prompt."
_FORMAT_STEPS = {
    Form.CASE: "Score with ignore_case=True or, if case matters, spell out the answers in the prompt.",
    Form.PUNCTUATION: 'Ask for the bare answer, or ignore punctuation with exact(normalize="squad").',
    Form.FENCE: "Ask for structured output, or take the fence off with extract= on the scorer.",
    Form.STRUCTURE: "Point the scorer at the answer with field= or extract=.",
    Form.NUMBER: "Compare them as numbers, with scorers.number().",
    Form.DATE: "Show the form in a few examples, or convert the date with extract=.",
    Form.TRUTH: "Have the task return the words that the labels use, or map its output with extract=.",
    Form.WORDS: "Show the form in a few examples, or pick the answer out with extract=.",
}


def output_findings(outputs: Outputs) -> Iterator[Finding]:
    side = outputs.side
    for cause, replies in outputs.causes.items():
        kind, word = _WORDINGS[cause]
        yield side.finding(kind, cause, [reply.position for reply in replies], *word(outputs, replies), len(side.read))


def _empty(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    step = "Open one to see whether the model said nothing, or the task's code found no answer in its reply."
    return f"{agree(replies, 'gives', 'give')} no answer: the output is empty.", step


def _refusal(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    said = (reply.text or (reply.trial.error or "").partition(" refused: ")[2] for reply in replies)
    texts = Counter(quote(text, 70) for text in said)
    step = "Show an example of an answer in the prompt, or supply the facts that the model says it lacks."
    if any(reply.trial.is_cut_off for reply in replies):
        step += " More tokens will not help."
    return f"{agree(replies, 'refuses', 'refuse')} to answer, as in {texts.most_common(1)[0][0]}.", step


def _fallback(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    different = len({as_text(reply.expected) for reply in replies})
    step = "This may be a default that stands in for an answer. Open one to see where it comes from."
    return f"give the same output, {quote(replies[0].text)}, for {different:,} different expected answers.", step


def _loop(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    example = quote(repeated_ending(replies[0].text))
    return f"{agree(replies, 'ends', 'end')} in a loop, such as {example} over and over.", _STOP_LOOPS


def _token_limit(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    spans = (span for reply in replies for span in reply.trial.spans if span.finish_reason == "length")
    limit, *others = {span.usage and span.usage.output_tokens for span in spans} or {None}
    where = f"the token limit, after {limit:,} tokens" if limit and not others else "the token limit"
    return f"{agree(replies, 'was', 'were')} cut off at {where}.", "Raise max_tokens, or ask for a shorter reply."


def _unfinished(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    return f"{_stop(replies)}, as no passing output does.", _MORE_TOKENS


def _stop(replies: list[ReadOutput]) -> str:
    length = float(f"{median(len(reply.text) for reply in replies):.2g}")
    return f"{agree(replies, 'stops', 'stop')} mid-sentence at about {length:,.0f} characters"


def _unanswered(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    never = f"never {agree(replies, 'reaches', 'reach')}"
    phrase = None if any(after(outputs.phrase, reply.text) is not None for reply in replies) else outputs.phrase

    def because(some: list[ReadOutput], claim: str) -> str:
        who = agree(replies, "it", "they" if len(some) == len(replies) else f"{len(some):,} of them")
        lack = f", and {agree(replies, 'never', 'none')} gets to {quote(phrase)}" if phrase else ""
        return f"{never} an answer: {who} {claim}{lack}."

    if len(looping := [reply for reply in replies if repeated_ending(reply.text)]) > len(replies) / 2:
        return because(looping, f"{agree(looping, 'ends', 'end')} in a loop"), _STOP_LOOPS
    if len(broken := [reply for reply in replies if outputs.breaks_off(reply.text)]) > len(replies) / 2:
        return because(broken, _stop(broken)), _MORE_TOKENS
    step = "State the form of the answer in the prompt, with an example, or let the scorer read other forms."
    if phrase:
        return f"{never} the {quote(phrase)} that leads to the answer in passing outputs.", step
    scores = [outputs.side.whole.recorded(reply.position) for reply in replies]
    if any(score.no_answer == "unread" for score in scores):
        step = "State the form of the answer in the prompt, or pass model= to the scorer to have a model read these."
    reasons = Counter(score.reason for score in scores if score.no_answer and score.reason)
    example = f", as in {quote(reasons.most_common(1)[0][0], 120)}" if reasons else ""
    return f"{agree(replies, 'has', 'have')} no answer that the scorer can read{example}.", step


def _format(outputs: Outputs, replies: list[ReadOutput]) -> Wording:
    forms = [outputs.forms[reply.position].form for reply in replies]
    [(form, times)] = Counter(forms).most_common(1)
    reply = min((one for one, own in zip(replies, forms, strict=True) if own is form), key=lambda one: len(one.text))
    how = form if times == len(replies) else f"in a form that the scorer rejects, {times:,} of them {form}"
    example = f"{quote(outputs.answer(reply))} for {quote(outputs.forms[reply.position].answer, 40)}"
    return f"{agree(replies, 'holds', 'hold')} the right answer {how}, as in {example}.", _FORMAT_STEPS[form]


_WORDINGS: dict[Cause, tuple[Kind, Callable[[Outputs, list[ReadOutput]], Wording]]] = {
    "empty": ("no_answer", _empty),
    "refusal": ("no_answer", _refusal),
    "unanswered": ("no_answer", _unanswered),
    "fallback": ("no_answer", _fallback),
    "loop": ("cut_off", _loop),
    "token_limit": ("cut_off", _token_limit),
    "unfinished": ("cut_off", _unfinished),
    "format": ("format", _format),
}
