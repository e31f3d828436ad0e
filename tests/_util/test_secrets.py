import pytest

from evalbench._util.secrets import redact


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
