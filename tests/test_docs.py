"""Every Python example in the README and the manual, run page by page against loopback services.

A `text` block directly under an example must be what it prints. To write the outputs anew:

    REFRESH_DOCS=1 ./dev pytest tests/test_docs.py
"""

import ast
import inspect
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evalbench as eb
from evalbench._util.digests import digest
from tests.support.batches import Batches
from tests.support.examples import with_outputs
from tests.support.langsmith import now
from tests.support.server import completion
from tests.support.suites import write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [eb, eb.scorers, eb.metrics, eb.agents, eb.suites]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def instance_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: instance_of(part) for name, part in schema["properties"].items()}
    if schema["type"] == "boolean":
        return True
    return [instance_of(schema["items"])] if schema["type"] == "array" else "some text"


@pytest.fixture
def services(server, smith, monkeypatch):
    batches = Batches(server)
    batches.answer = lambda prompt: "Verdict: yes" if prompt.startswith("<output") else "Paris, Lima or Tokyo"

    def respond(request):
        if not request.path.endswith("/completions"):
            return batches.respond(request)
        shape = request.body.get("response_format")
        text = json.dumps(instance_of(shape["json_schema"]["schema"])) if shape else "Paris, Lima or Tokyo"
        if '"quote"' in text:  # A case is kept only if its quote is in the passage.
            quote = request.prompt.partition("<passage-")[2].partition("\n")[2][:60]
            text = json.dumps({"quote": quote, "question": digest(request.prompt), "answer": "Paris"})
        answer = completion(text) | {"model": request.body["model"]}
        if request.body.get("logprobs"):
            answer["choices"][0]["logprobs"] = {"content": [{"token": text, "logprob": -1}]}
        return answer

    server.respond = respond
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    project = smith.add(smith.projects, name="production", reference_dataset_id=None)["id"]
    smith.add(smith.runs, session_id=project, name="chat", inputs={"q": "hi"}, outputs={"a": "hello"}, start_time=now())
    for folder in ("docs/samples", "notebooks/data"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(ROOT / "docs/ci.md", "docs")


def python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name)
@pytest.mark.slow
def test_python_examples_run_and_print_what_the_page_shows(page, services):
    local = "openai/gpt-6-luna"  # The examples make hundreds of calls. The tutorials' tests use a real model.
    cells = {f"cell_{n}.py": code.replace('"local"', repr(local)) for n, code in enumerate(examples(page, "python"))}
    for name, code in cells.items():
        write(name, code)
    python("-P", ROOT / "tests/support/examples.py", *cells)
    if tests := [name for name, code in cells.items() if "def test_" in code]:
        python("-m", "pytest", *tests)
    assert eb.history(scores=True)["errors"].sum() == eb.history()["errors"].sum() == 0

    refreshed = with_outputs(page.read_text("utf-8"), json.loads(Path("outputs.json").read_text()))
    if os.environ.get("REFRESH_DOCS"):
        page.write_text(refreshed, "utf-8")
    assert page.read_text("utf-8") == refreshed


def test_the_yaml_examples_load():
    test, config = examples(ROOT / "docs/suites.md", "yaml")
    write("suite/refund.yaml", test)
    write("suite/config.yaml", config)
    assert eb.load("suite")["weights"][0] == {"tool_accuracy": 0.4, "output_quality": 0.4, "sequence_correctness": 0.2}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """Anchors in the reference are generated, so `mkdocs build --strict` checks those."""
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        anchor = "" if anchor.startswith("evalbench.") else anchor
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"\W+", "-", heading.lower()) for heading in headings], anchor


def test_every_public_name_has_a_docstring():
    """A dataclass makes up a docstring from its signature, and a subclass shows its parent's. Neither counts."""
    for module in MODULES:
        for name in module.__all__:
            definition = ast.parse(inspect.getsource(member := getattr(module, name)))
            written = ast.get_docstring(definition if inspect.ismodule(member) else definition.body[0])
            assert len((written or "").split()) >= 5, name


def test_the_reference_has_every_public_name():
    """mkdocstrings lists only what the pages name, and `mkdocs build --strict` fails on a name that it cannot find."""
    paths = re.findall(r"^::: (.*)", "".join(page.read_text("utf-8") for page in PAGES), re.MULTILINE)
    listed = [pkgutil.resolve_name(":".join(path.rsplit(".", 1))) for path in paths]
    public = {name: getattr(module, name) for module in MODULES for name in module.__all__}
    missing = {name for name, member in public.items() if member not in [*listed, *MODULES]}
    assert missing == {"EvalbenchError"}  # It comes with the module `errors`.


def test_the_manual_shows_every_public_name():
    code = " ".join(part for page in PAGES for part in re.findall(r"```.*?```|`[^`]+`", page.read_text("utf-8"), re.S))
    names = {name for module in MODULES for name in module.__all__}
    assert names - set(re.findall(r"\w+", code)) == set()
