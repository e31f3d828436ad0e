"""The real small model."""

import shutil
from pathlib import Path

import pytest

import evalbench as eb
from evalbench.errors import SetupError
from evalbench.models.downloads import find_model
from tests.support.cases import SMALL_MODEL

pytest.importorskip("mistralrs")

CAPITALS = [{"country": "France", "expected": "Paris"}, {"country": "Japan", "expected": "Tokyo"}]
PROMPT = eb.Prompt("What is the capital of {{ country }}?", model=SMALL_MODEL, max_tokens=12)


def test_a_local_model_end_to_end_and_then_from_the_cache():
    first, second = (eb.run(CAPITALS, PROMPT, eb.scorers.contains()).df for _ in range(2))
    assert first["contains"].all()
    assert (first["input_tokens"] > 10).all()
    assert first["cost"].tolist() == [0, 0]
    assert second["cached"].all()


def test_a_schema_constrains_the_reply():
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Tokyo"]}}, "required": ["city"]}
    assert eb.chat("The capital of France?", model=SMALL_MODEL, schema=schema)["city"] in ("Paris", "Tokyo")


def test_repeats_at_a_temperature_differ():
    poem = eb.Prompt("Write a line about {{ country }}.", model=SMALL_MODEL, temperature=1.5, max_tokens=10)
    assert eb.run(CAPITALS[:1], poem, repeats=3).df["output"].nunique() > 1


def test_a_prompt_past_the_context_fails_only_its_trial():
    df = eb.run([{"country": "word " * 20_000}, {"country": "France"}], PROMPT).df
    assert df["status"].tolist() == ["failed", "ok"]
    assert "8192" in df["error"][0]


def test_changed_files_in_a_folder_are_another_model():
    files = find_model(SMALL_MODEL.removeprefix("local/"), ["*.json", "*.safetensors"], "*.safetensors")
    shutil.copytree(files.folder, "mine")
    prompt = PROMPT.replace(model="local/mine", max_tokens=2)
    cached = [eb.run(CAPITALS[:1], prompt).df["cached"][0] for _ in range(2)]
    Path("mine/model.safetensors").touch()
    assert [*cached, eb.run(CAPITALS[:1], prompt).df["cached"][0]] == [False, True, False]
    shutil.rmtree("mine")


def test_mistakes_are_named():
    Path("empty").mkdir()
    with pytest.raises(SetupError, match=r"no \*.safetensors"):
        eb.run(CAPITALS, PROMPT.replace(model="local/empty"))
    with pytest.raises(SetupError, match="Did you mean 'temperature'"):
        PROMPT.replace(temprature=1)
