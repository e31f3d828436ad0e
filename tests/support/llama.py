"""llama.cpp's server on loopback, with SmolLM2-135M."""

import json
import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from tests.support.cases import SMALL_MODEL
from tests.support.kernel import wait_until

CONTEXT = 1024
# The model's own template has no tools.
TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\nTools:\n' }}
  {%- for tool in tools %}{{ tool | tojson }}{{ '\n' }}{% endfor %}
  {{- 'Call one as <tool_call>\n{"name": ..., "arguments": ...}\n</tool_call><|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\n' + (message.content or '') }}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson }}{{ '}\n</tool_call>' }}
  {%- endfor %}{{ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""


@contextmanager
def llama_server(folder):
    """Yields its address. Under `.ci/run`, which sets EVALBENCH_LLAMA_SERVER, a missing server is a failure."""
    if not (program := os.environ.get("EVALBENCH_LLAMA_SERVER") or shutil.which("llama-server")):
        pytest.skip("llama.cpp's llama-server is not on PATH, and EVALBENCH_LLAMA_SERVER does not name it")
    write_gguf(model := folder / "small.gguf")
    options = f"-c {CONTEXT} -np 1 -t 1 --temp 0 --api-key llama-key --jinja --metrics"
    with serving([program, "-m", model, "--chat-template", TEMPLATE, *options.split()], folder) as address:
        yield address


@contextmanager
def serving(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:

        def is_ready():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(OSError):
                return get(f"http://127.0.0.1:{port}/health")

        try:
            wait_until(is_ready)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def get(url):
    with urllib.request.urlopen(urllib.request.Request(url, headers={"Authorization": "Bearer llama-key"})) as reply:
        return reply.read().decode()


def write_gguf(path, model=SMALL_MODEL):
    """llama.cpp's own converter needs torch."""
    import gguf
    from huggingface_hub import snapshot_download

    folder = Path(snapshot_download(model.removeprefix("local/"), allow_patterns=["*.json", "model.safetensors"]))
    config, tokenizer = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "tokenizer"))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in read_bfloat16(folder / "model.safetensors"):
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and transformers a head's halves.
            half = config["hidden_size"] // config["num_attention_heads"] // 2
            weights = weights.reshape(-1, 2, half, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_bfloat16(path):
    data = memoryview(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    for name, tensor in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            halves = np.frombuffer(data[start:][slice(*tensor["data_offsets"])], "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
