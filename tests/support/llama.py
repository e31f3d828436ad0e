"""llama.cpp's server on loopback, with SmolLM2-135M."""

import json
import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from evalbench.models.local.weights import as_gguf, find_weights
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
    model = gguf_of(SMALL_MODEL)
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


def gguf_of(model):
    return as_gguf(find_weights(model.removeprefix("local/")))


def copy_model(name, **changes):
    """The small model in a folder, with other values in its config.json."""
    source = find_weights(SMALL_MODEL.removeprefix("local/")).path
    folder = Path(name).absolute()
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "model.safetensors").symlink_to(source / "model.safetensors")
    edit_json(folder / "config.json", **changes)
    return folder


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))
