import os

import pytest

import evalbench as eb
from evalbench._util.secrets import redact
from evalbench.errors import ResumeError
from tests.support.cases import questions


@pytest.mark.parametrize(
    "text",
    [
        'OpenAI(api_key="hunter2hunter2")',
        "os.environ['MY_API_KEY'] = 'hunter2hunter2'",
        "Incorrect key: sk-proj-hunter2hunter2hunter2",
        "https://user:hunter2hunter2@example.test/v1",
        "https://example.test/v1?key=hunter2hunter2&x=1",
        '{"Authorization": "Bearer hunter2hunter2"}',
    ],
)
def test_keys_are_hidden(text):
    assert "hunter2" not in redact(text)


def test_values_of_secret_variables_are_hidden(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "correct-horse")
    assert redact("sent correct-horse") == "sent [redacted]"


def test_ordinary_code_is_left_alone():
    code = 'sorted(rows, key="question_text"); max_tokens = 100000000; task-specific-instructions-here'
    assert redact(code) == code


def test_a_key_that_was_cut_short_is_hidden(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "0a1b2c3d4e5f6a7b8c9d")
    assert redact("sent 0a1b2c3d4e5f…") == "sent [redacted]"


def test_a_header_in_a_tasks_code_does_not_hide_an_edit_from_a_resume(server):
    def before(question):
        return eb.chat(question, model=server.model(), extra_headers={"X-Route": "first-route-1"})

    def after(question):
        return eb.chat(question, model=server.model(), extra_headers={"X-Route": "other-route-2"})

    eb.run(questions(1), {"task": before}, name="a")
    with pytest.raises(ResumeError, match="has changed"):
        eb.run(questions(2), {"task": after}, name="a", resume=True)


@pytest.mark.parametrize("key", ["Zq8x7Lm3Vt9Rw2Yb6Nc4Hd1Pk5Js0Ue8", "Zq8x7L\\m3'Vt\"9Rw2Ybé6Nc4Hd1"])
def test_no_part_of_a_key_is_left_where_text_is_shortened_or_escaped(monkeypatch, key):
    monkeypatch.setenv("SEARCH_API_KEY", key)
    scorers = [eb.scorers.exact(), eb.scorers.json_match(), eb.scorers.precision_recall()]
    data = [{"n": n, "expected": {"a": "no"}} for n in range(0, 80, 8)]
    exp = eb.run(data, lambda n: {"a": f"{'x' * n} {os.environ['SEARCH_API_KEY']} {'y' * 99}"}, scorers)
    assert "[redacted]" in exp.df["exact.reason"][0]
    assert "zq8x" not in str(eb.last().df.to_numpy().tolist()).lower()


def test_a_key_that_a_library_cut_in_the_middle_is_hidden(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "0a1b2c3d4e5f6a7b8c9d")
    assert (
        redact("input_value='0a1b2c3d4e5f...ok', 'no...4e5f6a7b8c9d'") == "input_value='[redacted]ok', 'no[redacted]'"
    )


def test_a_key_in_bytes_is_not_saved(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "0a1b2c3d4e5f6a7b8c9d")
    eb.run(questions(1), eb.step("fetch")(lambda: b"\xff " + os.environb[b"ACME_TOKEN"]))
    assert eb.last().df["output"][0] == eb.last().spans["output"][0] == b"\xff [redacted]"


def test_a_secret_inside_a_longer_key_does_not_spare_the_rest(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "correcthorse")
    assert redact("sent sk-proj-correcthorsebattery") == "sent [redacted]"
