"""`logprobs=True`: the probability of an answer, and of each of a judge's options."""

import json
import math
from pathlib import Path

import openai
import pytest

import evalbench as eb
from evalbench.errors import SetupError
from tests.support.cases import questions
from tests.support.protocols import gemini_reply, model_for, reply

CITY = {"type": "object", "properties": {"city": {"type": "string"}, "size": {"type": "integer"}}}
OPENING = [('{"', 0.5), ("judge", 0.9), ('": {"', 0.9), ("answer", 0.9), ('":', 0.9)]
CLOSING = [('",', 0.9), (' "reason": "', 0.9), ("So.", 0.1), ('"}}', 0.9)]


def with_tokens(request, *tokens, text=None):
    """Each token is its text, its probability and perhaps a dict of the others that could have stood there."""
    tokens = [(word, chance, {word: chance} | dict(*others)) for word, chance, *others in tokens]
    if text is None:
        text = "".join(word for word, _, _ in tokens)
    if request.path.endswith("generateContent"):
        assert request.body["generationConfig"]["responseLogprobs"]
        chosen = [{"token": word, "logProbability": math.log(chance)} for word, chance, _ in tokens]
        top = [[{"token": word, "logProbability": math.log(p)} for word, p in each.items()] for *_, each in tokens]
        result = {"chosenCandidates": chosen, "topCandidates": [{"candidates": each} for each in top]}
        return gemini_reply(text, logprobsResult=result)
    entries = [entry(word, chance, [entry(*other) for other in others.items()]) for word, chance, others in tokens]
    answer = reply(request, text)
    if "choices" in answer:
        assert request.body["logprobs"] is True
        answer["choices"][0]["logprobs"] = {"content": entries}
    else:
        assert ("logprobs" in request.body, request.body["include"]) == (False, ["message.output_text.logprobs"])
        answer["output"][0]["content"][0]["logprobs"] = entries
    return answer


def entry(word, chance, others=()):
    spelt = word if isinstance(word, bytes) else word.encode()
    return {
        "token": spelt.decode(errors="replace"),
        "bytes": [*spelt],
        "logprob": math.log(chance),
        "top_logprobs": others,
    }


def ask(server, *tokens, api="chat", text=None, **settings):
    server.respond = lambda request: with_tokens(request, *tokens, text=text)
    return eb.run(questions(1), eb.Prompt("{{ question }}", model=model_for(server, api), logprobs=True, **settings))


def judged(server, question, *tokens, api="chat"):
    server.respond = lambda request: with_tokens(request, *tokens)
    return eb.scorers.judge(question, model=model_for(server, api), logprobs=True)(output="x")


@pytest.mark.parametrize("api", ["chat", "responses", "gemini"])
def test_confidence_is_the_probability_of_the_whole_answer_and_is_saved(server, api):
    first, cached = (ask(server, ("Li", 0.8), ("ma", 0.5), ("\n", 0.1), api=api) for _ in range(2))
    for exp in (first, cached, eb.load_experiment(first.id), eb.read_parquet(first.to_parquet("a.parquet"))):
        assert exp.df["output.confidence"][0] == pytest.approx(0.4)
        assert exp.spans["logprobs"][0][1] == ["ma", pytest.approx(math.log(0.5))]
    assert len(server.seen) == 1


@pytest.mark.parametrize("api", ["chat", "responses", "gemini"])
def test_with_a_schema_only_the_values_count(server, api):
    tokens = [('{"', 0.3), ("city", 0.3), ('":', 0.3), (' "', 0.3), ("Li", 0.8), ('ma",', 0.5), (' "size":', 0.3)]
    exp = ask(server, *tokens, (" 9", 0.5), ("}", 0.3), schema=CITY, api=api)
    assert (exp.df["output"][0], exp.df["output.confidence"][0]) == ({"city": "Lima", "size": 9}, pytest.approx(0.2))


@pytest.mark.parametrize(
    ("tokens", "text", "schema"),
    [
        ([("<think>", 0.1), ("Lima?", 0.1), ("</think>", 0.1), ("Lima", 0.4)], None, None),
        ([("Lima", 0.1), (", surely.", 0.1), ("Lima", 0.4), ("<|end|>", 0.1)], "Lima", None),
        ([(b"\xe5\x88", 0.8), (b"\xa9", 0.5)], "利", None),
        ([("Sí:\n```json\n", 0.1), ('{"city": "', 0.1), ('Bogotá: \\"x', 0.4), ('"}\n```', 0.1)], None, CITY),
        ([('{"city":', 0.1), (' ""', 0.4), ("}", 0.1)], None, CITY),
    ],
    ids=["reasoning", "reasoning apart", "half a character", "prose", "empty"],
)
def test_what_is_not_the_answer_does_not_count(server, tokens, text, schema):
    assert ask(server, *tokens, text=text, schema=schema).df["output.confidence"][0] == pytest.approx(0.4)


def test_tokens_that_do_not_spell_the_answer_give_no_confidence(server):
    assert "output.confidence" not in ask(server, ("Quito", 0.9), text="Lima").df


def test_a_function_has_the_confidence_of_the_reply_that_it_returns_and_scorers_get_it(server):
    chances = {"draft": 0.3, "answer": 0.6, "check": 0.9}
    server.respond = lambda request: with_tokens(request, (request.prompt, chances[request.prompt]))
    client = eb.wrap(openai.OpenAI(base_url=server.url, api_key="k"))

    def several():
        replies = [eb.chat(step, model=server.model(), logprobs=True) for step in chances]
        assert replies[0].confidence == pytest.approx(0.3)
        return replies[1]

    def wrapped():
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": "check"}], logprobs=True)

    tasks = {"several": several, "wrapped": wrapped, "neither": lambda: several().upper()}
    df = eb.run(questions(1), tasks, {"seen": lambda logged: logged.get("confidence")}).df
    assert df["seen"].tolist() == pytest.approx([0.6, 0.9, math.nan], nan_ok=True)


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-5", "bedrock/m", "vertex/claude-sonnet-5", "groq/m"])
def test_a_provider_that_has_none_says_so_before_the_run(name):
    with pytest.raises(SetupError, match="gives no log-probabilities"):
        eb.Prompt("hi", model=name, logprobs=True)
    with pytest.raises(SetupError, match="gives no log-probabilities"):
        eb.scorers.correctness(model=name, logprobs=True)


def test_a_server_that_ignores_the_request_stops_the_run(server):
    with pytest.raises(SetupError, match="sent no log-probabilities"):
        eb.run(questions(50), eb.Prompt("{{ question }}", model=server.model(), logprobs=True), concurrency=1)
    assert len(server.seen) == 1


def test_a_reply_that_was_cut_off_before_a_whole_token_only_lacks_a_confidence(server):
    server.respond = lambda request: reply(request, "\ufffd", cut_off=True)
    df = eb.run(questions(1), eb.Prompt("{{ question }}", model=server.model(), logprobs=True)).df
    assert (df["status"][0], "output.confidence" in df) == ("ok", False)


def test_a_key_that_a_reply_echoes_is_not_kept_in_pieces(server):
    server.respond = lambda request: with_tokens(request, ("given-to-the", 0.5), ("-model-1234", 0.5))
    model = server.model(api_key="given-to-the-model-1234")
    eb.run(questions(1), eb.Prompt("{{ question }}", model=model, logprobs=True))
    assert not any(b"given-to-the" in file.read_bytes() for file in Path("store").iterdir())


@pytest.mark.parametrize("api", ["chat", "responses", "gemini"])
def test_a_judges_yes_or_no_becomes_the_probability_of_yes(server, api):
    answer = ("no", 0.5, {"yes": 0.2, "Yes": 0.1, "maybe": 0.1})
    score = judged(server, "Is it kind?", *OPENING, (' "', 0.9), answer, *CLOSING, api=api)
    assert (score.value, score.reason) == (pytest.approx(0.3 / 0.8), "So.")
    assert score.metadata["confidence"] == pytest.approx(0.5 / 0.8)


def test_a_judge_that_gives_probabilities_answers_before_it_explains(server):
    judged(server, "Is it kind?", *OPENING, (' "yes', 0.6, {' "no': 0.2}), *CLOSING)
    shape = server.seen[0].body["response_format"]["json_schema"]["schema"]["properties"]["judge"]
    assert list(shape["properties"]) == ["answer", "reason"]


def test_a_level_is_the_mean_by_probability(server):
    level = eb.scorers.level("How clear?", ["bad", "fair", "good"])
    score = judged(server, level, *OPENING, (' "3', 0.6, {' "2': 0.3, ' "1': 0.1}), *CLOSING)
    assert score.value == pytest.approx(0.75)


def test_labels_that_start_alike_are_told_apart_by_later_tokens(server):
    choice = eb.scorers.choice("Which?", ["refund", "refund request", "other"])
    tokens = [(' "', 1), ("refund", 0.8, {"other": 0.2}), ('",', 0.75, {" request": 0.25})]
    score = judged(server, choice, *OPENING, *tokens, *CLOSING[1:])
    assert score.value == "refund"
    assert score.metadata["probabilities"] == pytest.approx({"refund": 0.6, "refund request": 0.2, "other": 0.2})


def test_a_token_that_could_start_several_labels_is_shared_between_them(server):
    choice = eb.scorers.choice("Which?", ["other", "billing_refund", "billing_dispute"])
    score = judged(server, choice, *OPENING, (' "', 1), ("other", 0.6, {"billing": 0.4}), *CLOSING)
    assert list(score.metadata["probabilities"].values()) == pytest.approx([0.6, 0.2, 0.2])
    with pytest.raises(eb.errors.UsageError, match="at most 9 levels"):
        judged(server, eb.scorers.level("How good?", list("abcdefghij")))


def test_an_answer_without_its_alternatives_has_no_probability(server):
    def respond(request):
        answer = with_tokens(request, *OPENING, (' "yes', 0.55), *CLOSING)
        for token in answer["choices"][0]["logprobs"]["content"]:
            token["top_logprobs"] = []
        return answer

    server.respond = respond
    assert "no probability" in eb.scorers.judge("Kind?", model=server.model(), logprobs=True)(output="x").error


def test_two_replies_that_say_the_same_leave_the_confidence_unknown(server):
    server.respond = lambda request: with_tokens(request, ("yes", float(request.prompt)))

    def task():
        first, _ = (eb.chat(chance, model=server.model(), logprobs=True) for chance in ("0.3", "0.9"))
        return first

    assert "output.confidence" not in eb.run(questions(1), task).df


def test_each_of_several_questions_has_its_own_probability(server):
    first, second = ("yes", 0.9, {"no": 0.1}), ("no", 0.7, {"yes": 0.3})
    tokens = [('{"kind": {"answer": "', 1), first, ('"}, "true": {"answer": "', 1), second, ('"}}', 1)]
    scores = judged(server, {"kind": "Kind?", "true": "True?"}, *tokens)
    assert [score.value for score in scores.values()] == pytest.approx([0.9, 0.3])


def test_a_verdict_in_prose_has_no_probability(server):
    score = judged(server, "Is it kind?", ("Verdict: yes", 0.9))
    assert (score.value, "no probability" in json.dumps(score.error)) == (None, True)
