import pytest

import evalbench as eb
from evalbench.engine.plan import Settings
from evalbench.errors import ModelError
from evalbench.store.opening import open_store
from evalbench.tuning.prompts.proposer import suggest

DATA = [{"question": f"q{n}", "expected": f"a{n}"} for n in range(12)]


def suggestions(prompt, **options):
    results, found = eb.run(DATA, {"first": prompt}, [eb.scorers.exact()], progress=False)._results, []
    options |= {"earlier": found, "settings": Settings(name="playground"), "database": open_store()}
    while (candidate := suggest(prompt, results, "first", **options)) is not None:
        found.append(candidate)
        yield candidate, results


def test_suggestions_differ_and_say_which_cases_they_show(server):
    server.respond = lambda request: f"It is {request.prompt.replace('q', 'a')}, I think."
    found = list(suggestions(eb.Prompt("{{ question }}", model=server.model())))
    assert [candidate.name for candidate, _ in found[:2]] == ["instruction", "examples"]
    assert len({candidate.prompt.source for candidate, _ in found}) == len(found)
    for candidate, results in found:
        assert candidate.shows(results.cases) == {n for n in range(12) if f"q{n}\n" in candidate.prompt.source}


def test_a_template_with_a_loop_gets_its_rewrite_as_a_system_message(server):
    server.respond = lambda request: "<prompt>Swap q for a.</prompt>" if request.body["model"] == "big" else "b"
    prompt = eb.Prompt("{% for letter in question %}{{ letter }}{% endfor %}", model=server.model())
    found = suggestions(prompt, model=server.model("big"))
    candidate, _ = next(found)
    assert (candidate.prompt.template, candidate.prompt.system) == (prompt.template, "Swap q for a.")
    with pytest.raises(ModelError, match="a prompt that had been tried"):
        list(found)
