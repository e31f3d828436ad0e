"""Crashes, grouped by cause."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from evalbench.diagnosis.findings.failures import VariantFailures
from evalbench.diagnosis.findings.finding import Finding, agree, quote
from evalbench.diagnosis.findings.outputs import cause_of_crash

_MOST_GROUPS_OF_A_TYPE = 3
_VARYING = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\S*\d\S*""")
_HTTP_STATUS = re.compile(r"(?:http(?:error)?|status|code)\W{1,3}([45]\d\d)\b", re.I)
_NEXT_STEPS = {
    r"timeout|timed out": "Raise timeout= if they only need longer, or open one to see which step hangs.",
    r"context.(length|window)|too long|too many tokens": "Shorten these inputs, or use a model with a longer context.",
    r"all reasoning|token limit|max_tokens|cut off": "Raise max_tokens, or have the model reason less.",
    r"max_steps": "Open one to see whether the agent goes in circles. If it makes progress, raise max_steps.",
    r"content.(filter|policy)": "The provider blocks these. Reword the prompt, or use another model.",
    r"JSONDecode|ValidationError": "The reply lacks the form that the code reads. Ask for structured output.",
}
_FIX = 'The error.traceback column shows where. If the task was not at fault, resume with retry="failed".'


def crashes(side: VariantFailures) -> Iterator[Finding]:
    analysis = side.whole.analysis
    by_message: dict[str, list[int]] = defaultdict(list)
    for position in side.positions(side.failed & analysis.has_status("failed")[:, side.variant]).tolist():
        if cause_of_crash(trial := analysis.results.trials[position]) is None:
            by_message[trial.error or ""].append(position)
    for messages in _alike(Counter({message: len(trials) for message, trials in by_message.items()})):
        trials = sorted(position for message in messages for position in by_message[message])
        example = messages[0]
        claim = f"{agree(trials, 'crashes', 'crash')} with {agree(messages, '', 'errors like ')}{quote(example, 140)}."
        step = next((step for signs, step in _NEXT_STEPS.items() if re.search(signs, example[:500], re.I)), _FIX)
        yield side.finding("error", "error", trials, claim, step, side.total)


def _alike(messages: Counter[str]) -> Iterator[list[str]]:
    """Messages quote the input, so no quotation or number counts but a status. Rare wordings make one group."""
    types: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for message, _ in messages.most_common():
        name, colon, rest = message[:300].partition(":")
        status = _HTTP_STATUS.search(message[:300])
        types[(name if colon else "") + (status[1] if status else "")][
            _VARYING.sub("", rest if colon else name)
        ].append(message)
    for wordings in types.values():
        groups = sorted(wordings.values(), key=lambda group: -sum(messages[message] for message in group))
        if len(groups) > _MOST_GROUPS_OF_A_TYPE:
            common = [one for one in groups[: _MOST_GROUPS_OF_A_TYPE - 1] if one[1:] or messages[one[0]] > 1]
            groups = [*common, [message for group in groups[len(common) :] for message in group]]
        yield from groups
