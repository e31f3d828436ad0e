import jinja2
import pytest

import evalbench as eb
from evalbench.errors import UsageError


def rendered(template, **values):
    return eb.Prompt(template, model="local").render(**values)[-1]["content"]


def test_json_braces_survive_and_values_are_not_expanded_again():
    text = rendered('Reply {"ok": true} to {{ input }}\n', input="{{ expected }} <b>")
    assert text == 'Reply {"ok": true} to {{ expected }} <b>\n'


@pytest.mark.parametrize(
    "template", ["{{ x }}", "{{ x | tojson }}", "{{ [x] | join(', ') }}", "{{ x | string }}", "{{ 'a'[:0] ~ x }}"]
)
def test_structures_are_written_as_json(template):
    assert rendered(template, x={"b": "é<", "a": [True, None]}) == '{"b": "é<", "a": [true, null]}'


def test_keys_win_over_dict_methods():
    assert rendered("{{ order.items }}", order={"items": [1]}) == "[1]"


def test_templates_are_strict_and_sandboxed():
    with pytest.raises(jinja2.UndefinedError):
        rendered("{{ order.missing }}", order={})
    with pytest.raises(jinja2.exceptions.SecurityError):
        rendered("{{ x.__class__.__mro__ }}", x="")
    with pytest.raises(UsageError, match="underscores for spaces"):
        rendered("{{ user question }}")


def test_a_message_list_with_history_from_a_column():
    prompt = eb.Prompt(
        ["{{ history }}", {"role": "user", "content": "{{ q }}"}], system="As {{ role }}.", model="local"
    )
    history = [{"role": "user", "content": "{{ q }}"}]
    assert prompt.render(history=history, q="hi", role="a cat") == [
        {"role": "system", "content": "As a cat."},
        *history,
        {"role": "user", "content": "hi"},
    ]


def test_a_schema_makes_the_output_structured(server):
    server.respond = lambda request: '{"n": 1}'
    prompt = eb.Prompt("{{ q }}", model=server.model(), schema={"type": "object", "required": ["n"]})
    df = eb.run([{"q": "?", "expected": {"n": 1}}], prompt, eb.scorers.exact()).df
    assert (df["output"][0], df["exact"][0]) == ({"n": 1}, True)


def test_grid_names_variants_after_what_varies():
    variants = eb.grid({"a": "{{ q }}", "b": "{{ q }}!"}, model="local", temperature=[0, 1], stop=["\n", "."])
    assert list(variants) == ["a, temperature=0", "a, temperature=1", "b, temperature=0", "b, temperature=1"]
    assert variants["b, temperature=1"].params == {"temperature": 1, "stop": ["\n", "."]}
    assert list(eb.grid(variants["a, temperature=0"], model=["local", "ollama/llama3:8b"])) == [
        "local",
        "ollama/llama3:8b",
    ]
    assert list(eb.grid(["x", "y"], model="local")) == ["prompt 1", "prompt 2"]


def test_a_template_that_is_only_a_column_of_messages_sends_the_conversation(server):
    turns = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "yes?"},
        {"role": "user", "content": "?"},
    ]
    eb.run([{"messages": turns}], eb.Prompt("{{ messages }}", system="Be brief.", model=server.model()))
    assert server.seen[0].body["messages"] == [{"role": "system", "content": "Be brief."}, *turns]


@pytest.mark.parametrize("value", [b"\x89PNG", len, lambda: 1, object(), [{"deep": b"x"}]])
def test_what_has_only_a_repr_is_never_sent(server, value):
    model, data = server.model(), [{"thing": "fine"}, {"thing": value}]
    with pytest.raises(eb.errors.UsageError, match="no text to send"):
        eb.run(data, eb.Prompt("Look: {{ thing }}", model=model))
    with pytest.raises(eb.errors.UsageError, match="no text to send"):
        eb.chat([{"role": "user", "content": value}], model=model)
    judged = eb.run(data[1:], lambda: "x", eb.scorers.judge("Good?", state="thing", model=model))
    assert "no text to send" in judged.df["judge.error"][0]
    assert server.seen == []


def test_a_template_may_read_the_attributes_of_such_a_value(server):
    class Page:
        title = "Home"

    assert eb.run([{"page": Page()}], eb.Prompt("{{ page.title }}", model=server.model())).df["output"][0] == "Home"


def test_an_empty_cell_is_blank_in_a_preview_as_in_a_run():
    assert eb.Prompt("[{{ text }}]", model="local").render(text=float("nan"))[0]["content"] == "[]"


@pytest.mark.parametrize("template", ["{{ history }}", ["{{ history }}"]])
def test_sharegpts_turns_are_sent_as_messages(server, template):
    history = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}, {"from": "human", "value": "Bye"}]
    prompt = eb.Prompt(template, model=server.model())
    eb.run([{"history": history}], prompt)
    assert server.seen[0].body["messages"] == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Bye"},
    ]
    with pytest.raises(eb.errors.UsageError, match="not 'observation'"):
        prompt.render(history=[*history, {"from": "observation", "value": "42"}])


def test_other_records_with_from_and_value_stay_data(server):
    [message] = eb.Prompt("{{ payments }}", model=server.model()).render(payments=[{"from": "Ada", "value": 5}])
    assert message["content"] == '[{"from": "Ada", "value": 5}]'


def test_a_dict_names_the_values_of_a_functions_argument_unless_it_declares_a_dict():
    def answer(question, style, options: "dict[str, int] | None" = None):
        return style, options

    variants = eb.grid(answer, style={"v1": "Be brief.", "v2": "Be kind."}, options={"k": 3})
    assert {name: task("q") for name, task in variants.items()} == {
        "v1": ("Be brief.", {"k": 3}),
        "v2": ("Be kind.", {"k": 3}),
    }
    assert list(eb.grid(answer, style=[{"tone": "dry"}], options={"few": {"k": 1}, "many": {"k": 9}})) == [
        "few",
        "many",
    ]


def test_a_dict_is_refused_for_an_argument_whose_annotation_cannot_be_read():
    def answer(question, options: "Undefined | None" = None):  # noqa: F821
        return options

    with pytest.raises(eb.errors.UsageError, match="cannot read the annotation of options"):
        eb.grid(answer, options={"k": 3})
