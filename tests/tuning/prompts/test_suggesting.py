import math

import evalbench as eb
from evalbench.display.progress import progress_listener
from evalbench.engine.plan import Settings
from evalbench.store.opening import open_store
from evalbench.tuning.performance import Performance
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.proposer import PromptProposer
from evalbench.tuning.rewriter import Rewriter

DATA = [{"question": f"q{n}", "expected": f"a{n}"} for n in range(12)]


def suggestions(prompt, rewriter=None):
    results, found = eb.run(DATA, {"first": prompt}, [eb.scorers.exact()], progress=False)._results, []
    performance = Performance(PromptCandidate(prompt), results, "first", results.cases)
    while (candidate := PromptProposer(rewriter).propose(performance, found, math.inf)) is not None:
        found.append(candidate)
        yield candidate, results


def test_suggestions_differ_and_say_which_cases_they_show(server):
    server.respond = lambda request: f"It is {request.prompt.replace('q', 'a')}, I think."
    found = list(suggestions(eb.Prompt("{{ question }}", model=server.model())))
    assert [candidate.name for candidate, _ in found[:2]] == ["instruction", "examples"]
    assert len({candidate.task.source for candidate, _ in found}) == len(found)
    for candidate, results in found:
        assert candidate.shows(results.cases) == {n for n in range(12) if f"q{n}\n" in candidate.task.source}


def test_a_template_with_a_loop_gets_its_rewrite_as_a_system_message(server):
    server.respond = lambda request: "<prompt>Swap q for a.</prompt>" if request.body["model"] == "big" else "b"
    prompt = eb.Prompt("{% for letter in question %}{{ letter }}{% endfor %}", model=server.model())
    rewriter = Rewriter(server.model("big"), open_store(), Settings(), progress_listener(False))
    found = suggestions(prompt, rewriter)
    candidate, _ = next(found)
    assert (candidate.task.template, candidate.task.system) == (prompt.template, "Swap q for a.")
    assert "rewrite" not in [candidate.name for candidate, _ in found]
    assert set(rewriter.problems) == {"the reply was a prompt that had been tried"}
