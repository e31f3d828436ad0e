import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import echo, questions, scored


def inline_data(html):
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', html, re.DOTALL)[1])


@pytest.mark.parametrize("filler", ["x" * 500, "語<" * 5000])
@pytest.mark.slow
def test_a_big_output_stays_under_1_mb_and_keeps_the_telling_cases(filler):
    def new(question):
        return {"q1500": lambda: "wrong", "q1999": lambda: 1 / 0}.get(question, lambda: filler)()

    html = eb.run(questions(2000), {"old": lambda: filler, "new": new}, lambda output: output == filler)._repr_html_()
    data = inline_data(html)
    assert len(json.dumps(html)) < 1_000_000
    assert {1500, 1999} < {case["position"] for case in data["cases"]}
    assert len(data["cases"]) < data["total"] == 2000


def test_the_table_and_the_findings_open_on_the_variant_that_the_verdict_is_about():
    same = [True] * 19 + [False]
    exp = scored(old=same, lucky=[True] * 20, b=same, broken=[ValueError("lost")] * 20, c=same)
    for data in map(inline_data, (exp._repr_html_(), exp.compare()._repr_html_())):
        [banner] = data["contrasts"][0]["headlines"]["grade"]
        assert (banner["text"], data["query"]["variant"]) == ("broken is worse than old on grade.", 3)
        assert [data["diagnosis"]["findings"][name]["label"] for name in data["diagnosis"]["top"]["3"]] == ["broken"]


def test_one_variant_has_a_banner_too():
    assert "a scores 50.0% on grade." in scored(a=[True, False])._repr_html_().partition("<script")[0]


def test_a_change_on_fewer_cases_reads_as_one_phrase():
    data = inline_data(scored(a=[False] * 12, b=[True] * 10 + [None] * 2)._repr_html_())
    assert data["contrasts"][0]["changes"][1]["grade"]["text"] == "+100.0 pts on 10 cases, better"


def test_the_static_part_has_the_numbers_as_text():
    static = scored(**{"<b>": ["<img>"], "b": [True]})._repr_html_().partition("<script")[0]
    assert "100%" in static
    assert "&lt;img&gt;" in static
    assert "<b>" not in static


@pytest.mark.parametrize(
    "make",
    [
        lambda: eb.run(questions(1), [echo, echo]),
        lambda: scored(a=[ValueError()], b=[ValueError()]),
        lambda: scored(a=[None, 3], b=[7, None]),
        lambda: scored(a=["\ud83d\x1b[2J"], b=["label"]),
        lambda: eb.run([{"out": "x"}], eb.recorded("out"), lambda: 1e300),
    ],
)
def test_odd_experiments_still_show(make):
    exp = make()
    assert exp.name in exp.to_html("a.html").read_text("utf-8")
    assert "\x1b" not in repr(exp)
    repr(exp).encode()


def test_columns_limits_what_goes_into_a_report(server):
    server.respond = lambda request: "fine"
    data = [
        {"question": f"q{n}", "customer": f"PRIVATE{n // 5}", "mail": f"PRIVATE{n}", "expected": "PRIVATE"}
        for n in range(10)
    ]

    def crashes(customer):
        eb.log_output("seen", customer)
        raise KeyError(customer)

    variants = [eb.Prompt("{{ question }} {{ customer }}", model=server.model()), crashes]
    exp = eb.run(data, variants, eb.scorers.exact(), id="mail", cluster_by="customer")
    assert "PRIVATE" in exp.to_html("all.html").read_text("utf-8")
    html = exp.compare().to_html("some.html", columns=["question"]).read_text("utf-8")
    assert "PRIVATE" not in html
    assert [row["cells"] for row in inline_data(html)["rows"]] == [
        row["cells"] for row in inline_data(exp._repr_html_())["rows"]
    ]
    assert "q9 PRIVATE1" in exp.to_html("some.html", columns=["question", "prompt"]).read_text("utf-8")


@pytest.mark.slow
def test_the_report_command_takes_a_name_or_a_parquet_file(tmp_path):
    scored(a=[True], options={"name": "saved"}).to_parquet("a.parquet")
    for arguments, written in ((["saved", "-o", "b.html"], "b.html"), (["a.parquet"], "a.html")):
        subprocess.run([sys.executable, "-m", "evalbench.cli", "report", *arguments], check=True)
        assert "<title>saved" in (tmp_path / written).read_text("utf-8")


@pytest.mark.parametrize("column", ["prompt", "Prompt"])
def test_neither_a_columns_name_nor_a_scorers_error_lets_withheld_data_out(server, column):
    server.respond = lambda request: "fine"
    data = [{column: "hi", "ssn": "PRIVATE", "expected": "PRIVATE"}]
    exp = eb.run(data, eb.Prompt("{{ prompt }} {{ ssn }}", model=server.model()), eb.scorers.number())
    assert "PRIVATE" in exp.df["number.error"][0]
    assert "PRIVATE" not in exp.to_html("some.html", columns=["prompt"]).read_text("utf-8")


def test_a_warning_about_a_hidden_column_stays_without_its_name():
    quiz = Path(__file__).parents[2] / "docs/samples/quiz.csv"
    exp = eb.run(quiz, {"old": eb.recorded("old"), "new": eb.recorded("new")}, eb.scorers.exact(), expected="answer")
    [shown] = inline_data(exp._repr_html_())["contrasts"][0]["alerts"]
    html = exp.to_html("a.html", columns=["question"]).read_text("utf-8")
    [alert] = inline_data(html)["contrasts"][0]["alerts"]
    hidden = shown["text"].replace("where topic is arithmetic", "on a group of cases that a hidden column marks")
    assert (alert["text"], "arithmetic" in shown["text"], "arithmetic" in html) == (hidden, True, False)


def test_a_report_gives_no_advice_that_needs_python(server):
    def shouts(question):
        if question == "q0":
            raise eb.errors.Unavailable("down")
        return eb.chat(question, model=server.model())

    server.respond = lambda request: request.body["messages"][-1]["content"] + "!"
    exp = eb.run(questions(8), shouts, eb.scorers.exact())
    report = exp.to_html("a.html").read_text("utf-8")
    for advice in ("normalize=", "resume=True", "price=..."):
        assert (advice in exp._repr_html_(), advice in report) == (True, False)
    assert ("hold the right answer" in report, inline_data(report)["isShared"]) == (True, True)


def test_a_prompt_is_hidden_only_if_it_could_quote_a_hidden_column(server):
    data = [{"question": f"PRIVATE question {n}", "expected": "billing", "team": "a"} for n in range(3)]
    templates = {"plain": "Is it billing? {{ question }}", "examples": "PRIVATE question 1: yes\n{{ question }}"}
    server.respond = lambda request: "billing"
    exp = eb.run(data, {name: eb.Prompt(text, model=server.model()) for name, text in templates.items()})
    assert "Is it billing?" in exp.to_html("a.html", columns=["question", "expected"]).read_text("utf-8")
    assert "Is it billing?" not in exp.to_html("a.html", columns=["question"]).read_text("utf-8")
    html = exp.to_html("a.html", columns=["expected"]).read_text("utf-8")
    assert ("could quote a hidden column" in html, "PRIVATE" in html) == (True, False)


def test_code_is_left_out_if_it_quotes_a_hidden_case():
    example = "PRIVATE question 1 is about billing"
    data = [{"question": f"PRIVATE question {n}"} for n in range(3)]
    exp = eb.run(data, {"task": lambda question: len(example + question)})
    assert example in exp.to_html("a.html", code=True).read_text("utf-8")
    assert "PRIVATE" not in exp.to_html("a.html", columns=[], code=True).read_text("utf-8")


def test_a_mistake_shows_the_users_line_and_no_frame_of_ours():
    with pytest.raises(UsageError) as raised:
        eb.run([{"answer": 1}], lambda: 1, expected="answr")
    line, message = raised.value._render_traceback_()
    assert ('expected="answr"' in line, "Did you mean 'answer'" in message) == (True, True)


def test_a_confusion_matrix_opens_with_its_commonest_mistake():
    exp = eb.run([{"n": n, "expected": f"c{n // 2}"} for n in range(40)], lambda n: f"c{max(n // 2, 1)}")
    unfolded = exp.confusion()._repr_html_().partition("<details")[0]
    assert "The commonest mistake is “c1” for “c0”, made 2 times." in unfolded


def test_judges_of_several_questions_are_listed_with_those(server):
    server.respond = lambda request: '{"answer": "yes"}'
    judges = [eb.scorers.judge(dict.fromkeys(names, "Good?"), model=server.model()) for names in ("ab", "cd")]
    assert eb.run(questions(1), echo, judges).usage()["scores"].tolist()[1:] == ["a, b", "c, d"]


def test_an_outage_is_counted_as_one_kind_of_error():
    text = repr(scored(a=[True, ValueError("bug"), eb.errors.Unavailable("down")]))
    assert ("2 errors" in text, "1 trial failed" in text, "1 error was due to an outage" in text) == (True,) * 3
