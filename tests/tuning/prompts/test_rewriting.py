import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalbench.tasks.templates import Template
from evalbench.tuning.prompts.edits import escaped
from evalbench.tuning.prompts.rewriting import as_template
from evalbench.tuning.rewriter import UnusableRewrite

TEXTS = st.lists(st.sampled_from([*"{}%#\"' \n-q\\", "{{", "}}", "{% raw %}", "{% endraw %}", "首"])).map("".join)


@given(TEXTS, TEXTS)
def test_escaped_text_stays_text_on_both_sides_of_a_variable(before, after):
    assert Template(escaped(before) + "{{ v }}" + escaped(after)).render({"v": "!"}) == f"{before}!{after}"


@given(TEXTS)
def test_a_rewrite_has_just_the_variables_of_the_original(reply):
    assert Template(as_template(f"So {reply}", "{{ q }} {{ a.b | upper }}", reply)).variables == {"q", "a"}


@pytest.mark.parametrize(
    ("reply", "rendered"),
    [
        ("I will use <prompt> tags.\n<prompt>\nSolve {{q}}.\n</prompt> Done.", "Solve Q."),
        ("```text\nSolve {q}.\n```", "Solve Q."),
        ("Say I don't know, or solve {{ q }}.", "Say I don't know, or solve Q."),
        ("<prompt>Never say I cannot.</prompt>", "Never say I cannot.\n\nq: Q"),
        ("Solve {{ q }} as in:\n```json\n1\n```", "Solve Q as in:\n```json\n1\n```"),
        ("```\n{{ q }}\n```\nSolve it as in:\n```\n1\n```", "```\nQ\n```\nSolve it as in:\n```\n1\n```"),
        ("```text\nSolve {{ q }} as in:\n```json\n1\n```\n```", "Solve Q as in:\n```json\n1\n```"),
        ("Solve it.", "Solve it.\n\nq: Q"),
        ("Leave {{ name }} alone in {{ q }}", "Leave {{ name }} alone in Q"),
        ('{{ q }} as {"a": {"b": 1}} {{ 7 * 7 }} {% if q %}', 'Q as {"a": {"b": 1}} {{ 7 * 7 }} {% if q %}'),
    ],
)
def test_a_rewrite_is_repaired(reply, rendered):
    assert Template(as_template(reply, "{{ q }}", "q: Dear {{ name }}")).render({"q": "Q"}) == rendered


@pytest.mark.parametrize(
    "reply",
    ["{{ q }} {{ answer }}", "<prompt> </prompt>", "{{" * 10_000, "I cannot help with that.", "抱歉，我无法改写。"],
)
def test_a_rewrite_with_a_new_variable_or_no_usable_text_is_rejected(reply):
    with pytest.raises(UnusableRewrite):
        as_template(reply, "{{ q }}", "")
