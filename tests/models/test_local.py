"""The real small model."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import evalbench as eb
from evalbench.errors import ModelError, SetupError
from evalbench.models.downloads import find_model
from evalbench.models.local import backend, network
from evalbench.models.local.llama_config import read_llama_config
from evalbench.models.local.sampling import penalise, sample
from evalbench.models.local.settings import read_settings
from tests.support.cases import SMALL_MODEL

pytestmark = pytest.mark.slow

CAPITALS = [{"country": "France", "expected": "Paris"}, {"country": "Japan", "expected": "Tokyo"}]
PROMPT = eb.Prompt("What is the capital of {{ country }}?", model=SMALL_MODEL, max_tokens=12)
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Tokyo"]}}, "required": ["city"]}
# Its only valid reply takes minutes to write.
ENDLESS = {"schema": {"type": "array", "items": {"const": 1}, "minItems": 2000}, "max_tokens": 8000}


def copy_model(name, **changes):
    """The small model in a folder, with other values in its config.json."""
    folder = find_model(SMALL_MODEL.removeprefix("local/"), ["*.json", "*.safetensors"], "*.safetensors").folder
    shutil.copytree(folder, name, ignore=shutil.ignore_patterns("*.safetensors"))
    Path(name, "model.safetensors").symlink_to(folder / "model.safetensors")
    config = Path(name, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return Path(name)


def loaded_network():
    eb.chat("Hello", model=SMALL_MODEL, max_tokens=1)
    return backend.local_backend(SMALL_MODEL.removeprefix("local/"))._engine._network


def assert_stops_early(model):
    assert backend._generating.acquire(timeout=20)
    backend._generating.release()
    assert model._length < 2000


def test_a_local_model_end_to_end_and_then_from_the_cache():
    first, second = (eb.run(CAPITALS, PROMPT, eb.scorers.contains()).df for _ in range(2))
    assert first["contains"].all()
    assert (first["input_tokens"] > 10).all()
    assert first["cost"].tolist() == [0, 0]
    assert second["cached"].all()


def test_a_schema_constrains_the_reply():
    assert eb.chat("The capital of France?", model=SMALL_MODEL, schema=CITY)["city"] in ("Paris", "Tokyo")


def test_repeats_at_a_temperature_differ():
    poem = eb.Prompt("Write a line about {{ country }}.", model=SMALL_MODEL, temperature=1.5, max_tokens=10)
    assert eb.run(CAPITALS[:1], poem, repeats=3).df["output"].nunique() > 1


def test_a_prompt_past_the_context_fails_only_its_trial():
    df = eb.run([{"country": "word " * 20_000}, {"country": "France"}], PROMPT).df
    assert df["status"].tolist() == ["failed", "ok"]
    assert "8192" in df["error"][0]


def test_changed_files_in_a_folder_are_another_model():
    copy_model("mine")
    prompt = PROMPT.replace(model="local/mine", max_tokens=2)
    cached = [eb.run(CAPITALS[:1], prompt).df["cached"][0] for _ in range(2)]
    Path("mine/config.json").touch()
    assert [*cached, eb.run(CAPITALS[:1], prompt).df["cached"][0]] == [False, True, False]


def test_mistakes_are_named():
    Path("empty").mkdir()
    with pytest.raises(SetupError, match=r"no \*.safetensors"):
        eb.run(CAPITALS, PROMPT.replace(model="local/empty"))
    with pytest.raises(SetupError, match="Did you mean 'temperature'"):
        PROMPT.replace(temprature=1)
    with pytest.raises(SetupError, match="cannot take top_p=2"):
        PROMPT.replace(top_p=2)
    with pytest.raises(ModelError, match="schema cannot be enforced"):
        eb.chat("A number?", model=SMALL_MODEL, schema={"type": "integer", "minimum": 2, "maximum": 1})
    copy_model("untied", tie_word_embeddings=False, num_hidden_layers=1)
    with pytest.raises(SetupError, match="Cannot load .*no tensor 'lm_head.weight'"):
        eb.chat("Hello", model="local/untied")


def test_a_reply_ends_at_a_stop_text_or_at_the_limit():
    whole, stopped, cut = (
        eb.chat("What is the capital of France?", model=SMALL_MODEL, **options)
        for options in ({}, {"stop": ["never", "nce is"]}, {"max_tokens": 2})
    )
    assert (whole, stopped, cut) == ("The capital of France is Paris.", "The capital of Fra", "The capital")
    assert [reply.finish_reason for reply in (whole, stopped, cut)] == ["stop", "stop", "length"]


def test_other_architectures_run_on_mistralrs():
    pytest.importorskip("mistralrs")
    assert read_llama_config(copy_model("other", architectures=["MistralForCausalLM"], model_type="mistral")) is None
    row = eb.run(CAPITALS[:1], PROMPT.replace(model="local/other", stop=" is")).df.iloc[0]
    assert (row["output"], row["input_tokens"]) == ("The capital of France", 37)
    assert eb.chat("The capital of France?", model="local/other", schema=CITY)["city"] in ("Paris", "Tokyo")


def test_settings_that_the_graph_lacks_are_not_ignored():
    newer = copy_model("newer", rope_parameters={"rope_type": "default", "rope_theta": 100_000})
    assert read_llama_config(newer).rope_theta == 100_000
    unusual = {"rope_scaling": {"factor": 2}, "rope_parameters": {"rope_type": "yarn"}, "attention_bias": True}
    assert [read_llama_config(copy_model(name, **{name: value})) for name, value in unusual.items()] == [None] * 3


def test_a_kept_opening_saves_work_and_changes_no_logit(monkeypatch):
    model, steps = loaded_network(), []
    model._kept.clear()
    read = model._read
    monkeypatch.setattr(model, "_read", lambda tokens, wanted: (steps.append(len(tokens)), read(tokens, wanted)))
    monkeypatch.setattr(network, "_MOST_KEPT_BYTES", 3 * 2**20)  # 64 tokens

    def logits(prompt):
        steps.clear()
        return np.stack([model.begin(prompt, lambda: None), *(model.extend([token]) for token in (7, 8))]).tobytes()

    prompt = list(range(100, 153))
    first = logits(prompt)
    logits(list(range(200, 300)))  # Displaces all of it.
    assert len(model._kept) == 4
    logits([*prompt[:40], 1, 2, 3])
    monkeypatch.setattr(network, "_ROOM_FOR_REPLY", 1)  # So that the reply outgrows it.
    assert logits(prompt) == first
    assert steps == [16, 5, 1, 1]


@pytest.mark.parametrize(
    ("options", "possible"),
    [
        ({}, {0, 1, 2, 3}),
        ({"top_k": 3}, {0, 1, 3}),
        ({"top_p": 0.6}, {1, 3}),
        ({"min_p": 0.9}, {1}),
        ({"top_p": 0}, {1}),
    ],
)
def test_sampling_keeps_to_the_likeliest_tokens(options, possible):
    logits, settings = np.log([0.2, 0.4, 0.1, 0.3]), read_settings({"temperature": 1, **options})
    random = np.random.default_rng(0)
    assert {sample(logits, settings, random) for _ in range(200)} == possible


def test_penalties():
    logits = np.array([4.0, -4.0, 4.0, 4.0])
    settings = read_settings({"repetition_penalty": 2, "presence_penalty": 0.5, "frequency_penalty": 0.25})
    penalise(logits, [0, 1], [2, 2], settings)
    assert logits.tolist() == [2, -8, 1, 4]


def test_a_timeout_frees_the_model():
    model = loaded_network()
    assert "imed out" in eb.run(CAPITALS[:1], PROMPT.replace(**ENDLESS), timeout=0.3).df["error"][0]
    assert_stops_early(model)


def test_an_interrupt_frees_the_model():
    def endless():
        threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
        return eb.chat("Count.", model=SMALL_MODEL, **ENDLESS)

    model = loaded_network()
    with suppress(KeyboardInterrupt):
        eb.run(CAPITALS[:1], endless)
    assert_stops_early(model)


def test_the_process_ends_cleanly_during_a_call():
    copy_model("shallow", num_hidden_layers=2)
    script = f"""
import threading, time
import evalbench as eb
eb.chat("Hello", model="local/shallow", schema={CITY})
threading.Thread(target=lambda: eb.chat("Count.", model="local/shallow", **{ENDLESS}), daemon=True).start()
time.sleep(0.3)
"""
    subprocess.run([sys.executable, "-c", script], timeout=60, check=True)
