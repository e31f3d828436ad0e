"""Downloads from a stand-in for the Hugging Face Hub."""

import asyncio
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from aiohttp import web
from nbclient import NotebookClient

from evalbench.errors import SetupError
from evalbench.models.local.weights import find_weights

COMMIT, WEIGHTS = "a" * 40, b"w" * 2_000_000


@pytest.fixture
def hub(server, monkeypatch, tmp_path, own_assets):
    """The files of each repository, by name. It is seen only by new processes."""
    repositories = {}

    async def respond(request):
        repository = next(name for name in repositories if f"/{name}/" in f"{request.path}/")
        files = repositories[repository]
        digests = {name: hashlib.sha1(name.encode()).hexdigest() for name in files}
        if "/tree/" in request.path:
            return [{"type": "file", "path": name, "size": len(files[name]), "oid": digests[name]} for name in files]
        if request.path.startswith("/api/"):
            return {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        name = request.path.partition(f"/{COMMIT}/")[2]
        if request.method == "GET" and files[name] is WEIGHTS:
            await asyncio.sleep(0.3)  # Long enough for the line to be redrawn.
        return web.Response(body=files[name], headers={"ETag": digests[name], "X-Repo-Commit": COMMIT})

    server.respond = respond
    for name, value in {"HF_ENDPOINT": server.root, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_PROGRESS_BARS"):
        monkeypatch.delenv(name, raising=False)
    return repositories


def find_in_new_process(*names):
    """The name of each model's file, or its error."""
    script = """
import sys
from evalbench.errors import SetupError
from evalbench.models.local.weights import find_weights
for name in sys.argv[1:]:
    try:
        print(find_weights(name).path.name)
    except SetupError as error:
        print(error)
"""
    return subprocess.check_output([sys.executable, "-c", script, *names], text=True, timeout=60).splitlines()


def downloads():
    return sorted(file.name for file in Path().glob("models--*/snapshots/**/*.*"))


@pytest.mark.slow
def test_only_the_chosen_gguf_is_downloaded_and_it_is_found_again_offline(hub, monkeypatch):
    parts = ["m-BF16-00001-of-00002.gguf", "m-BF16-00002-of-00002.gguf"]
    files = ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "m-F16.gguf", "mmproj-Q8_0.gguf", *(f"BF16/{part}" for part in parts)]
    hub["own/model"] = dict.fromkeys(files, b"GGUF")
    names = ["own/model:q8_0", "own/model", "own/model:BF16"]
    chosen = ["m-Q8_0.gguf", "m-Q4_K_M.gguf", parts[0]]
    assert find_in_new_process(*names) == chosen
    assert downloads() == [*parts, "m-Q4_K_M.gguf", "m-Q8_0.gguf"]
    hub.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert find_in_new_process(*names) == chosen


@pytest.mark.slow
def test_no_weights_are_downloaded_for_a_model_that_is_unclear_or_cannot_be_converted(hub):
    config = json.dumps({"architectures": ["Qwen3ForCausalLM"]}).encode()
    hub["own/unclear"] = {"m-Q2_K.gguf": b"GGUF", "m-Q6_K.gguf": b"GGUF"}
    hub["own/other"] = {"config.json": config, "model.safetensors": b"weights"}
    unclear, other = find_in_new_process("own/unclear", "own/other")
    assert unclear.endswith("It has 'm-Q2_K.gguf', 'm-Q6_K.gguf'.")
    assert "Use a GGUF" in other
    assert downloads() == ["config.json"]


def test_a_gguf_on_disk_is_named_by_its_file_or_its_folder():
    Path("models").mkdir()
    Path("models/m.F16.gguf").touch()
    assert find_weights("models") == find_weights("models/m.F16.gguf")
    Path("models/m.BF16.gguf").touch()
    assert find_weights("models:F16").path.name == "m.F16.gguf"
    assert find_weights("models:m.BF16.gguf").path.name == "m.BF16.gguf"
    with pytest.raises(SetupError, match="has several GGUF files"):
        find_weights("models")
    with pytest.raises(SetupError, match="no single GGUF file for 'Q8_0'.*'m.BF16.gguf', 'm.F16.gguf'"):
        find_weights("models:Q8_0")
    before = find_weights("models:F16").revision
    Path("models/m.F16.gguf").write_text("Trained further.")
    assert find_weights("models:F16").revision != before


@pytest.mark.slow
def test_a_download_shows_its_progress_and_leaves_nothing_in_the_notebook(hub):
    hub["own/model"] = {"model.bin": WEIGHTS}
    shown = []

    class Client(NotebookClient):
        def process_message(self, message, *args):
            shown.append(message["content"].get("data", {}).get("text/plain"))
            return super().process_message(message, *args)

    code = "from evalbench.models.downloads import find_model\nfiles = find_model('own/model', ['*'], '*.bin')"
    notebook = Client(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), timeout=60).execute()
    assert "Downloading own/model: 2 of 2 MB" in shown
    assert [output.get("data") for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
    assert "widgets" not in notebook.metadata
