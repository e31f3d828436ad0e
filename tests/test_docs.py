"""Every Python example in the README and the manual, run page by page against loopback services."""

import ast
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import evalbench as eb
from tests.support.cases import SMALL_MODEL
from tests.support.langsmith import now
from tests.support.suites import write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUESTIONS = """question,answer,guess,year,checked
What is the capital of France?,Paris,Paris,2024,yes
What is the capital of Peru?,Lima,Cusco,2025,no
What is the capital of Japan?,Tokyo,Tokyo,2026,yes
"""


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def instance_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: instance_of(part) for name, part in schema["properties"].items()}
    return [instance_of(schema["items"])] if schema["type"] == "array" else "some text"


@pytest.fixture
def services(server, smith, monkeypatch):
    def respond(request):
        shape = request.body.get("response_format")
        return json.dumps(instance_of(shape["json_schema"]["schema"])) if shape else "Paris, Lima or Tokyo"

    server.respond = respond
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    project = smith.add(smith.projects, name="production", reference_dataset_id=None)["id"]
    smith.add(smith.runs, session_id=project, name="chat", inputs={"q": "hi"}, outputs={"a": "hello"}, start_time=now())
    write("questions.csv", QUESTIONS)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name)
def test_python_examples_run_without_errors(page, services):
    code = "\n".join(examples(page, "python")).replace('"local"', repr(SMALL_MODEL))
    write("test_page.py", code)
    command = ["-m", "pytest"] if "def test_" in code else []
    result = subprocess.run([sys.executable, *command, "test_page.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert eb.history(scores=True)["errors"].sum() == eb.history()["errors"].sum() == 0


def test_the_yaml_examples_load():
    test, config = examples(ROOT / "docs/suites.md", "yaml")
    write("suite/refund.yaml", test)
    write("suite/config.yaml", config)
    assert eb.load("suite")["weights"][0] == {"tool_accuracy": 0.4, "output_quality": 0.4, "sequence_correctness": 0.2}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"\W+", "-", heading.lower()) for heading in headings], anchor


def test_every_public_name_has_a_docstring():
    """A dataclass makes up a docstring from its signature, and a subclass shows its parent's. Neither counts."""
    for module in (eb, eb.scorers, eb.agents, eb.suites):
        for name in module.__all__:
            definition = ast.parse(inspect.getsource(member := getattr(module, name)))
            written = ast.get_docstring(definition if inspect.ismodule(member) else definition.body[0])
            assert len((written or "").split()) >= 5, name


def test_the_manual_shows_every_public_name():
    code = " ".join(part for page in PAGES for part in re.findall(r"```.*?```|`[^`]+`", page.read_text("utf-8"), re.S))
    names = {name for module in (eb, eb.scorers, eb.agents, eb.suites) for name in module.__all__}
    assert names - set(re.findall(r"\w+", code)) == set()
