"""Downloads from a stand-in for the Hugging Face Hub."""

import asyncio

import nbformat
import pytest
from aiohttp import web
from nbclient import NotebookClient

COMMIT, WEIGHTS = "a" * 40, b"w" * 2_000_000


async def hub(request):
    if "/tree/" in request.path:
        return [{"type": "file", "path": "model.bin", "size": len(WEIGHTS), "oid": "b" * 40}]
    if request.path.startswith("/api/"):
        return {"id": "own/model", "sha": COMMIT, "siblings": [{"rfilename": "model.bin"}]}
    await asyncio.sleep(0.3 * (request.method == "GET"))  # Long enough for the line to be redrawn.
    return web.Response(body=WEIGHTS, headers={"ETag": "b" * 40, "X-Repo-Commit": COMMIT})


@pytest.mark.slow
def test_a_download_shows_its_progress_and_leaves_nothing_in_the_notebook(server, monkeypatch, tmp_path):
    server.respond, shown = hub, []
    for name, value in {"HF_ENDPOINT": server.root, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_PROGRESS_BARS"):
        monkeypatch.delenv(name, raising=False)

    class Client(NotebookClient):
        def process_message(self, message, *args):
            shown.append(message["content"].get("data", {}).get("text/plain"))
            return super().process_message(message, *args)

    code = "from evalbench.models.downloads import find_model\nfiles = find_model('own/model', ['*'], '*.bin')"
    notebook = Client(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), timeout=60).execute()
    assert "Downloading own/model: 2 of 2 MB" in shown
    assert [output.get("data") for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
    assert "widgets" not in notebook.metadata
