import hashlib
import json
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import vl_convert
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench.errors import DataError, ModelError, SetupError, UsageError
from evalbench.testsets.passages import Documents
from evalbench.testsets.questions import find_quote
from tests.support.server import refusal


def text_about(subject):
    return f"The **{subject}** plan costs 12 euros a month. You can cancel it at any time, from the account page."


def part(request, name):
    found = re.search(rf"<{name}-\w+>\n(.*?)\n</{name}-", request.prompt, re.DOTALL)
    return found and found[1]


def sound_reply(request):
    """Each prompt gets another question."""
    wanted = request.body["response_format"]["json_schema"]["schema"]["properties"]
    reply = {
        "quote": (part(request, "passage") or "").partition(". ")[0].replace("*", "").upper(),
        "question": f"{hashlib.sha256(str(request.body).encode()).hexdigest()}?",
        "answer": "12 euros",
        "is_supported": True,
        "stands_alone": True,
        "is_answered": False,
    }
    return {name: reply[name] for name in wanted}


@pytest.fixture
def model(server):
    server.respond = lambda request: json.dumps(sound_reply(request))
    return server.model(price=(1000, 0))


def answer_with(server, change):
    def respond(request):
        reply = sound_reply(request)
        return json.dumps(reply | {name: value for name, value in change(request).items() if name in reply})

    server.respond = respond


def test_cases_quote_their_sources_and_are_spread_over_them(model, server, capsys):
    Path("help").mkdir()
    Path("help/long.md").write_text("\n\n".join(f"# Plan {n}\n\n{text_about(n) * 6}" for n in range(20)))
    for name in ("basic", "family"):
        Path(f"help/{name}.md").write_text(text_about(name))
    cases = eb.generate("help/*.md", model=model, n=5, progress=False)
    assert Counter(cases["source"]) == {"help/long.md": 3, "help/basic.md": 1, "help/family.md": 1}
    assert all(row.quote in Path(row.source).read_text() and row.generated for row in cases.itertuples())
    assert "The **basic** plan costs 12 euros a month." in cases["quote"].tolist()
    assert capsys.readouterr().out == "Wrote 5 of 5 cases, from 3 of 3 documents.\n"

    assert eb.generate("help", model=model, n=7, progress=False).head(5).equals(cases)
    assert len(server.seen) == 2 * 7
    exp = eb.run(cases, lambda: ["help/basic.md"], eb.scorers.recall_at(1), expected="source")
    assert exp.summary()["mean"][0] == 0.2
    assert len(eb.history()) == 1


def test_cases_from_one_passage_are_a_cluster_even_from_a_file(model):
    cases = eb.generate({"a": text_about("basic"), "b": text_about("family")}, model=model, n=12)
    cases.to_csv("cases.csv", index=False)
    clustered, apart = (
        eb.run("cases.csv", lambda source: source == "a", lambda output: output, cluster_by=column).summary().iloc[0]
        for column in (None, "question")
    )
    assert clustered["low"] < apart["low"] - 0.1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"quote": "The plan costs 15 euros a month."}, "the quote is not in the passage"),
        ({"quote": "The"}, "the quote is too short to show anything"),
        ({"answer": " "}, "the question or answer is blank"),
        ({"question": "Can you cancel it at any time, from the account page?"}, "the question copies the passage"),
        ({"is_supported": False}, "the quote does not support the answer"),
        ({"stands_alone": False}, "the question does not stand alone"),
        ({"question": None}, "the model gave no usable reply"),
    ],
)
def test_a_flawed_case_is_replaced_and_reported(model, server, capsys, change, reason):
    answer_with(server, lambda request: change if "family" in request.prompt else {})
    cases = eb.generate({"a": text_about("basic"), "b": text_about("family")}, model=model, n=2, progress=False)
    assert cases["source"].tolist() == ["a", "a"]
    assert {(one["source"], one["reason"]) for one in cases.attrs["dropped"]} == {("b", reason)}
    assert f"where {reason}." in capsys.readouterr().out


def test_near_copies_are_dropped_and_a_shortfall_is_said(model, server, capsys):
    answer_with(server, lambda request: {"question": "How much is it?" if len(server.seen) < 2 else "how much IS it"})
    assert len(eb.generate([text_about("basic")], model=model, n=3, progress=False)) == 1
    assert "1 of 3 cases" in (said := capsys.readouterr().out)
    assert "Dropped 15 where the question is nearly the same as another. For more, try" in said


def test_like_questions_about_other_facts_are_kept(model, server):
    def change(request):
        plan = part(request, "document").split("**")[1]
        return {"question": f"How much do I have to pay each month for the Acme Cloud {plan} plan?", "answer": "Yes"}

    answer_with(server, change)
    assert len(eb.generate([text_about(plan) for plan in ("Pro", "Max", "Team")], model=model, n=3)) == 3


def test_asking_for_more_keeps_the_earlier_cases(model):
    texts = [text_about(n) for n in range(30)]
    few, more = (eb.generate(texts, model=model, n=n, unanswerable=0.2, progress=False) for n in (10, 20))
    assert set(few["question"]) < set(more["question"])


def test_a_review_and_a_file_leave_a_case_the_same(model):
    cases = eb.generate([text_about("basic"), text_about("family")], model=model, n=2, progress=False)
    cases.assign(reviewed=True).to_csv("cases.csv", index=False)
    runs = [eb.run(data, lambda inputs: sorted(inputs)).df for data in (cases.assign(reviewed=False), "cases.csv")]
    assert runs[0]["case"].equals(runs[1]["case"])
    assert runs[0]["output"][0] == ["question", "source"]


def test_unanswerable_questions_are_checked_against_other_documents(model, server):
    texts = {str(n): text_about(n) for n in range(9)} | {"refunds": "A refund takes five days to reach your card. " * 2}

    def change(request):
        if part(request, "passages"):
            return {
                "is_answered": "refund takes" in part(request, "passages") and "refund" in part(request, "question")
            }
        return {"question": "How long is the wait for a refund?"} if len(server.seen) == 7 else {}

    answer_with(server, change)
    cases = eb.generate(texts, model=model, n=4, unanswerable=0.25)
    assert [one["reason"] for one in cases.attrs["dropped"]] == ["the documents do answer it"]
    assert cases["expected"].tolist() == ["12 euros"] * 3 + ["The documents do not say."]
    assert (cases["quote"].count(), cases["source"].tolist()[-1]) == (3, "")


def test_a_model_that_cannot_do_it_costs_little_and_never_gives_nothing_in_silence(model, server):
    texts = [text_about(n) for n in range(100)]
    answer_with(server, lambda request: {"quote": "Nothing of the kind is there."})
    with pytest.raises(ModelError, match="Wrote 0 of 100 cases.*16 where the quote is not in the passage"):
        eb.generate(texts, model=model, n=100)
    assert len(server.seen) == 16
    server.respond = lambda request: refusal(401, "Wrong key")
    with pytest.raises(SetupError, match="Wrong key"):
        eb.generate(texts, model=model, n=100, focus="prices")


def test_the_budget_stops_it_with_what_it_has(server, model, capsys):
    texts = [text_about(n) for n in range(100)]
    cases = eb.generate(texts, model=model, n=100, budget=0.5, concurrency=1, max_tokens=50)
    assert 0 < len(cases) <= len(server.seen) / 2 <= 25
    assert "The budget ran out" in capsys.readouterr().out


def test_every_kind_of_file_is_read_and_the_rest_are_named():
    folder = Path("help [new]")
    (folder / ".git").mkdir(parents=True)
    sentence = text_about("café").replace("*", "")
    files = {
        "a.txt": f"{sentence} a".encode("utf-8-sig"),
        "b.html": f"<meta charset=cp1252><nav>Menu</nav><script>x()</script><p><a href=/>{sentence} b</a>".encode(
            "cp1252"
        ),
        "c.PDF": vl_convert.vegalite_to_pdf(
            {"data": {"values": [{}]}, "mark": {"type": "text", "text": f"{sentence} c"}}
        ),
        ".git/d.md": sentence.encode(),
        "e.pdf": b"not a PDF",
        "f.md": b"# Soon",
        "g.png": b"",
        "h.md": sentence.encode("cp1252"),
        "i.md": text_about("basic").encode("utf-16-le"),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    read = Documents(folder)
    assert {Path(one.source).name: one.text for one in read.passages} == {
        name: f"{sentence} {name[0]}" for name in [*files][:3]
    }
    assert sorted(Path(source).name for source in read.skipped) == [*files][4:]
    assert "f.md (it has too little text)" in read.remark
    assert Documents([str(folder / "a.txt"), folder / "b.html"]).skipped == {}


def test_html_keeps_its_numbers_and_blocks_apart():
    Path("a.html").write_text(f"<p>{text_about('basic')} 10<sup>3</sup></p><aside>One.</aside><summary>Two.</summary>")
    assert Documents("a.html").passages[0].text.endswith("10<sup>3</sup>\n\nOne.\n\nTwo.")


def test_a_passage_has_only_one_source(model):
    shared = f"# Terms\n\n{text_about('any') * 6}\n\n"
    own = {name: f"{shared}# Plan\n\n{text_about(name) * 6}" for name in ("basic", "family")}
    cases = eb.generate(own | {"copy": own["basic"], "terms": shared}, model=model, n=4, progress=False)
    assert all(row.source in row.quote for row in cases.itertuples())
    assert cases.attrs["skipped"] == {"copy": "it is a copy of basic", "terms": "other documents have all its text"}


def test_texts_and_tables_keep_their_ids():
    texts = [text_about("basic") * 4, text_about("family")]
    for documents, sources in [
        (texts, {"0", "1"}),
        (pd.Series(texts, ["x", "y"]), {"x", "y"}),
        (pd.DataFrame({"body": texts}), {"0", "1"}),
        (pd.DataFrame({"Text": [*texts, None], "id": [7, 8, 9]}), {"7", "8"}),
    ]:
        assert {passage.source for passage in Documents(documents).passages} == sources


def test_mistakes_get_a_message_before_any_call(model, server):
    for documents, options, kind, message in [
        ("hlep/*.md", {}, DataError, "no file at 'hlep/"),
        (text_about("basic") * 9, {}, DataError, "put it in a list"),
        ([], {}, DataError, "No document was given"),
        (["hlep/a.md"], {}, DataError, "no file at 'hlep/a.md"),
        ([{"text": "a"}], {}, UsageError, "not dict"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), {}, UsageError, "column named 'text'"),
        ([text_about("basic")], {"n": 0}, UsageError, "n must be"),
        ([text_about("basic")], {"unanswerable": 5}, UsageError, "a share"),
    ]:
        with pytest.raises(kind, match=message):
            eb.generate(documents, model=model, **{"n": 1} | options)
    assert server.seen == []


@given(st.text(), st.text(st.characters(categories=["L", "N"]), min_size=10), st.text())
def test_a_quote_that_is_there_is_found_as_the_source_has_it(before, quote, after):
    text = f"{before} {' '.join(quote)} {after}"
    found = find_quote(f"“{quote}”", text)
    assert found in text
    assert " ".join(quote) in found


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("5 dollars for members", "It is 15 dollars for members."),
        ("5 dollars for members", "It is 1.5 dollars for members."),
        ("safe to mix the two", "It is unsafe to mix the two."),
        ("take 15 mg", "Then take 1.5 mg."),
        ("the dose is 1", "Here the dose is 1.5 mg."),
        ("down to 5 degrees", "It works down to -5 degrees."),
        ("for ages < 18", "It is for ages > 18."),
    ],
)
def test_a_quote_with_another_meaning_is_not_found(quote, text):
    assert find_quote(quote, text) is None
    assert find_quote(quote, f"{text} But {quote}.") == f"But {quote}."


def test_a_quote_is_given_as_whole_sentences():
    text = "# Terms\n\nRead this. Tickets are non-refundable\nafter 3–5 days. Ask us.\n- More"
    assert find_quote("refundable after 3-5", text) == "Tickets are non-refundable\nafter 3–5 days."


def test_another_column_replaces_the_passage_as_the_cluster(model):
    cases = eb.generate([text_about("basic")], model=model, n=2, progress=False)
    with pytest.raises(UsageError, match="cluster_by= takes the name of one column, not False"):
        eb.run(cases, lambda question: 1, cluster_by=False)
    assert "in 1 cluster" not in repr(eb.run(cases, lambda question: 1, cluster_by="question"))
    assert len(eb.history()) == 1
