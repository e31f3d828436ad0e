import pytest
from pydantic import BaseModel

import evalbench as eb
from evalbench.tuning.code import prompt_code

SECRET = "9f8e7d6c5b4a39281706"


class Answer(BaseModel):
    city: str


def look_up(city: str) -> str:
    """Finds a city."""
    return city


def rebuilt(prompt):
    names = {"eb": eb, "Answer": Answer, "look_up": look_up}
    exec(prompt_code(prompt), names)
    return names["prompt"]


@pytest.mark.parametrize(
    "prompt",
    [
        eb.Prompt("{{ q }}", model="local"),
        eb.Prompt('It\'s "long"\\\r\n\u2028首都 ' * 20 + "{{ q }}", model="local", system="Be brief.", stop=["\n"]),
        eb.Prompt(["{{ q }}", {"role": "user", "content": "Go on."}], model="openai/m", schema=Answer),
        eb.Prompt("{{ q }}", model="openai/m", schema={"type": "object"}, extra_body={"route": {"by": "price"}}),
        eb.Prompt("{{ q }}", model=eb.Model("openai/m", price=(1, 2), retries=1), tools=[look_up], max_steps=3),
        eb.Prompt([{"role": "user", "content": ["{{ q }}", eb.Media("http://127.0.0.1/a.png")]}], model="openai/m"),
    ],
)
def test_the_code_gives_the_same_prompt(prompt):
    assert rebuilt(prompt)._arguments == prompt._arguments


def test_the_code_keeps_the_price_and_has_placeholders_for_keys():
    model = eb.Model(
        "m", base_url=f"http://me:{SECRET}@127.0.0.1/v1?k={SECRET}", api_key="short", headers={"X": "h1"}, price=(1, 2)
    )
    prompt = eb.Prompt("{{ q }}", model=model, extra_headers={"Y": "h2"}, extra_body={"user": {"api_key": "b1"}})
    assert not any(secret in prompt_code(prompt) for secret in (SECRET, "short", "h1", "h2", "b1"))
    assert (rebuilt(prompt).model.price, rebuilt(prompt).model.api_key) == ((1, 2), "<your key>")
