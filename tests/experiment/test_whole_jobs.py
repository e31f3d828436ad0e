"""Two common jobs, written as a user would."""

import pytest

import evalbench as eb
from tests.support.server import completion, tool_call

CASES = [{"question": "Capital of Peru?", "expected": "Lima"}, {"question": "Capital of Japan?", "expected": "Tokyo"}]
DOCUMENTS = ["Peru is in South America.", "Peru: Lima.", "Japan is in Asia.", "Japan: Tokyo."]


def rag(model):
    @eb.step("retrieve")
    def retrieve(question, k):
        return [text for text in DOCUMENTS if question.split()[-1].strip("?") in text][:k]

    def pipeline(k):
        return lambda question: eb.chat(f"{retrieve(question, k)}\n{question}", model=model)

    return eb.run(CASES, {"top 1": pipeline(1), "top 2": pipeline(2)}, [eb.scorers.contains()])


def agent(model):
    def search(country: str):
        """Find what is known about a country."""
        return [text for text in DOCUMENTS if country in text]

    plain = eb.Prompt("{{ question }}", model=model)
    return eb.run(CASES, {"plain": plain, "search": plain.replace(tools=[search])}, [eb.scorers.contains()])


def respond(request):
    if "tools" in request.body and len(request.body["messages"]) == 1:
        return completion(None, tool_calls=[tool_call("search", {"country": request.prompt.split()[-1].strip("?")})])
    return request.prompt


@pytest.mark.parametrize(("job", "kinds"), [(rag, ["step", "model"]), (agent, ["model", "tool", "model"])])
def test_two_variants_have_traces_right_costs_and_a_free_rerun(server, job, kinds):
    server.respond = respond
    first, second = (job(server.model(price=(1e5, 0))) for _ in range(2))  # A dollar for each call.
    assert second.df["contains"].tolist() == [False, True, False, True]
    assert second.spans["kind"].tolist()[-len(kinds) :] == kinds
    assert second.df["cost"].tolist() == pytest.approx([1, kinds.count("model")] * 2)
    assert (first.usage()["spent"].sum(), second.usage()["spent"].sum()) == pytest.approx((len(server.seen), 0))
