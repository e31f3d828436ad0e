"""Converting the real small model from safetensors. Most tests take only its first layer, to be quick."""

import asyncio
import json
import subprocess
import sys

import pytest
from gguf.utility import SafetensorsLocal
from tokenizers import Tokenizer

import evalbench as eb
from evalbench.errors import SetupError
from evalbench.models.local.convert import _rope_divisors
from evalbench.models.local.llama_config import _SPLITTERS, read_llama
from evalbench.models.local.server import Server
from tests.support.kernel import wait_until
from tests.support.llama import copy_model, edit_json, gguf_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_assets")]

LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 8192,
}
TEXTS = [
    "<|im_start|>user\nIt's 2027-01-31, and we'LL pay $1,234.50!<|im_end|>\n",
    "  two  spaces,\ta tab\r\n\n\n    def f(x):\n        return x**2   ",
    "naïve café 首都は東京です Привет مرحبا 😀👍🏽 ½ ٣ x²",
    "<|im_end| > a<|endoftext|>b 12  345",
]


def one_layer(name, **changes):
    folder = copy_model(name, **{"num_hidden_layers": 1} | changes)
    file = folder / "model.safetensors"
    header = {}
    data = bytearray()
    for key, tensor in SafetensorsLocal(file).tensors.items():
        if ".layers." not in key or ".layers.0." in key:
            offsets = [len(data), len(data) + tensor.data_range.size]
            header[key] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
            data += tensor.mmap_bytes().tobytes()
    file.unlink()
    index = json.dumps(header).encode()
    file.write_bytes(len(index).to_bytes(8, "little") + index + data)
    return folder


@pytest.mark.parametrize("splitter", _SPLITTERS)
def test_the_converted_tokenizer_agrees_with_the_tokenizers_library(splitter):
    folder = one_layer("mine")
    file = folder / "tokenizer.json"
    steps, ignore_merges = _SPLITTERS[splitter]
    edit_json(
        file,
        pre_tokenizer={"type": "Sequence", "pretokenizers": [step | {"trim_offsets": True} for step in steps]},
        model=json.loads(file.read_bytes())["model"] | {"ignore_merges": ignore_merges},
    )
    server = Server(gguf_of("local/mine"), context=256, slots=1)
    original = Tokenizer.from_file(str(file)).compile()
    for text in TEXTS:
        reply = asyncio.run(server.ask("tokenize", {"content": text, "add_special": True}))
        assert reply["tokens"] == original.encode(text).ids


def test_a_model_is_converted_once_and_again_when_its_files_change(own_assets):
    folder = one_layer("mine")
    prompt = eb.Prompt("{{ text }}", model="local/mine", max_tokens=1)

    def run():
        cached = eb.run([{"text": "Hello"}], prompt).df["cached"][0]
        [file] = own_assets.rglob("*.gguf")
        return cached, file.stat().st_mtime_ns

    _, written = run()
    (folder / "notes.txt").write_text("This is no part of the model.")
    assert run() == (True, written)
    (folder / "model.safetensors").touch()
    cached, rewritten = run()
    assert not cached
    assert rewritten > written


def test_a_killed_conversion_is_redone_by_one_of_the_processes_that_need_it(own_assets):
    one_layer("mine")
    script = """
from evalbench.models.local import convert, weights
original = convert.convert
def noting(*paths):
    print("converting", flush=True)
    original(*paths)
    {pause}
convert.convert = noting
weights.as_gguf(weights.find_weights("mine"))
"""
    with subprocess.Popen([sys.executable, "-c", script.format(pause="input()")], stdin=subprocess.PIPE) as killed:
        wait_until(lambda: list(own_assets.rglob("*.part")))
        killed.kill()
    assert list(own_assets.rglob("*.gguf")) == []
    command = [sys.executable, "-c", script.format(pause="")]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(process.communicate()[0] for process in processes) == ["", "converting\n"]
    assert [process.returncode for process in processes] == [0, 0]
    assert list(own_assets.rglob("*.part")) == []
    assert Server(gguf_of("local/mine"), context=256, slots=1).is_running


def test_llama_3_rope_scaling_is_carried_over():
    folder = one_layer("mine", rope_theta=None, rope_parameters=LLAMA_3_ROPE | {"rope_theta": 500_000})
    network = read_llama(folder).network
    divisors = _rope_divisors(network, network.rope_scaling)
    # The wavelengths of pairs 15 to 17 lie between 8192 / 4 and 8192 tokens. That of pair 16 is 4,443.
    assert divisors[:15].tolist() == [1] * 15
    assert divisors[16] == pytest.approx(2.694, abs=0.001)
    assert divisors[18:].tolist() == [8] * 14
    file = gguf_of("local/mine")
    assert divisors.tobytes() in file.read_bytes()[-256:]
    assert Server(file, context=256, slots=1).is_running


@pytest.mark.parametrize(
    ("file", "changes", "reason"),
    [
        ("config", {"architectures": ["Qwen3ForCausalLM"]}, "architectures='Qwen3ForCausalLM'"),
        ("config", {"rope_scaling": {"type": "linear", "factor": 2}}, "rope_type='linear'"),
        ("config", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type='yarn'"),
        ("config", {"attention_bias": True}, "attention_bias=True"),
        ("config", {"tie_word_embeddings": False}, "lack 'lm_head.weight'"),
        ("config", {"num_hidden_layers": 29}, "no place for 'model.layers.29"),
        ("config", {"vocab_size": 100}, "more tokens"),
        ("tokenizer", {"normalizer": {"type": "NFC"}}, "normalizer="),
        ("tokenizer", {"model": {"type": "BPE", "byte_fallback": True}}, "model.byte_fallback=True"),
        ("tokenizer", {"pre_tokenizer": {"type": "Whitespace"}}, "splits text"),
        ("tokenizer_config", {"chat_template": None}, "chat template"),
    ],
)
def test_what_cannot_be_converted_faithfully_is_refused(file, changes, reason):
    edit_json(copy_model("mine") / f"{file}.json", **changes)
    with pytest.raises(SetupError, match=f"{reason}.*Use a GGUF"):
        gguf_of("local/mine")


def test_damaged_weights_are_named():
    file = one_layer("mine") / "model.safetensors"
    file.write_bytes(file.read_bytes()[:100_000])
    with pytest.raises(SetupError, match="model.safetensors is cut short"):
        gguf_of("local/mine")
    file.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(SetupError, match="model.safetensors is not a safetensors file"):
        gguf_of("local/mine")
