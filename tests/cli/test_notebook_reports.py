"""A notebook with every kind of output is run once, and then reported under many options."""

import base64
import json
import random
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.browser import write_notebook
from tests.support.server import Server, refusal
from tests.support.suites import evalbench

pytestmark = pytest.mark.slow

# Each column's values start with its name in capitals. LOCAL marks code, and KEY a key.
COLUMNS = ["question", "mail", "team", "ticket", "expected"]
NEVER = r"KEY_\w+|127\.0\.0\.1|gpu-box"
SETUP = """
import time, warnings, evalbench as eb
data = [
    {"question": f"QUESTION_{n} is it?", "mail": f"MAIL_{n}@example.test", "team": f"TEAM_{n % 3}",
     "ticket": f"TICKET_{n}", "expected": f"EXPECTED_{n % 2}"}
    for n in range(90)
]
model = eb.Model("m", base_url=URL, api_key="KEY_0123456789", price=(1, 1), retries=0)

def old(question, mail):  # LOCAL_in_comment
    with eb.step(f"find {mail}", input=mail):
        if question[9] == "1":
            raise OSError(f"{mail} at http://{HOST}:8000 with {model.api_key}")  # LOCAL_in_traceback
        return "old answer"

def right(output, ticket, expected):
    n = int(ticket[7:])
    is_right = n % 3 == 0 if output == "old answer" else n % 3 != 0
    return eb.Score(is_right, f"{ticket} wants {expected}")

warnings.warn("old")  # LOCAL_in_warning
prompt = eb.Prompt("{{ question }} {{ mail }}", model=model, extra_headers={"X-Api-Key": "KEY_header_1"})
exp = eb.run(data, {"old": old, f"new at {URL}": prompt}, [right], id="ticket", name="all", progress=False)
"""
CELLS = {
    "table": "exp",
    "comparison": "exp.compare()",
    "two runs": (
        "other = eb.run([row | {'mail': row['mail'] + '.'} for row in data], {'old': old}, [right], id='ticket')\n"
        "eb.compare(exp, other)"
    ),
    "ranking": "eb.run(data, {f'v{n}': old for n in range(5)}, [right], progress=False)",
    "diagnosis": "exp.diagnose()",
    "themes": "exp.compare().diagnose(model=model, progress=False)",
    "chart": "exp.chart()",
    "slices": "exp.chart('slices', by='team')",
    "edited chart": "other.chart('confusion').properties(title='Edited')",
    "history": "exp.chart('history')",
    "explorer": "exp.explore()",
    "confusion": "exp.confusion()",
    "calibration": "exp.calibrate('right', exp.df['right'])",
    "gate": "other.gate(min_scores={'right': 0.1}, baseline=exp, allow_gaps=True)",
    "estimate": "eb.dry_run(data, prompt)",
    "improvement": "better = eb.improve(data, prompt, [eb.scorers.regex('^new answer$')], progress=False)\nbetter",
    "examples": "better = eb.improve(data, prompt, [eb.scorers.exact()], name='shots', progress=False)\nbetter",
    "prompt": "better.prompt",
    "pairwise": "exp.pairwise(*exp.variants['variant'], model=model, progress=False)",
    "labeller": "eb.label(exp, 'Is it polite?', n=5)",
    "playground": (
        "panel = eb.playground(data, prompt, [right], sample=6)\ndisplay(panel)\n"
        "panel._act({'action': 'sample', 'name': None, 'opened': None, 'texts': panel._controls.editor['texts']})\n"
        "while panel._controls.status.get('isRunning'):\n    time.sleep(0.05)"
    ),
    "later score": "exp.score(long=lambda output: len(output) > 3, progress=False);",
    "model": "model",
    "error": "raise KeyError(data[0]['mail'] + ' at http://' + HOST)  # LOCAL_in_cell",
}


def respond(request):
    said = json.dumps(request.body["messages"])
    wanted = json.dumps(request.body.get("response_format", {}))
    if '"themes"' in wanted:
        return json.dumps({"themes": [{"name": "Mail", "description": "It skips MAIL_3.", "fix": "Read it."}]})
    if "output_A" in said:
        is_refused = "QUESTION_50 " in said
        return refusal(400, "MAIL_50 at http://gpu-box") if is_refused else json.dumps({"answer": "A", "reason": "So."})
    if wanted != "{}":
        return json.dumps({"answer": "Mail", "reason": "So."})
    if len(request.body["messages"]) > 2:
        return f"EXPECTED_{int(re.findall(r'QUESTION_([0-9]+)', request.prompt)[0]) % 2}"
    return "new answer"


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    folder, server = tmp_path_factory.mktemp("notebook"), Server()
    server.respond = respond
    write_notebook(folder / "a.ipynb", f"URL, HOST = {server.url!r}, 'gpu-box'{SETUP}", *CELLS.values())
    notebook = nbformat.read(folder / "a.ipynb", 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALBENCH_HOME", "store")
        NotebookClient(notebook, allow_errors=True).execute(cwd=str(folder))
    server.close()
    errors = [output.evalue for cell in notebook.cells[:-1] for output in cell.outputs if "ename" in output]
    assert errors == []
    nbformat.write(notebook, folder / "a.ipynb")
    return folder


@pytest.fixture
def notebook(executed):
    shutil.copytree(executed, Path(), dirs_exist_ok=True)


def report(*options, source="a.ipynb"):
    """The page, with the text of its images."""
    result = evalbench("report", source, "-o", "a.html", *options)
    assert result.code == 0, result.text
    html = Path("a.html").read_text("utf-8")
    return re.sub(r"image/svg\+xml;base64,([\w+/=]+)", lambda found: base64.b64decode(found[1]).decode(), html)


def found(pattern, html):
    return set(re.findall(pattern, html))


def left_out(html):
    return re.findall("An output was left out, because (.*?)[.]<", html)


def test_with_no_option_it_shows_what_the_notebook_showed_and_needs_no_store(notebook, page):
    shutil.rmtree("store")
    html = report()
    assert (found(rf"{NEVER}|LOCAL_\w+", html), left_out(html)) == (set(), [])
    page.goto(Path("a.html").resolve().as_uri())
    for text in (
        *("is worse where team is TEAM_0", "QUESTION_3 is it?", "It skips MAIL_3", "The new prompt is better"),
        *("trust right", "passed", "new model call", "Is it polite?", "attempt 1", "KeyError: 'MAIL_0"),
    ):
        page.get_by_text(text).locator("visible=true").first.wait_for(timeout=5000)
    assert page.locator("img.evalbench-chart").count() == 4


@pytest.mark.parametrize("seed", range(4))
def test_no_hidden_column_reaches_the_page(notebook, seed):
    draw = random.Random(seed)
    kept, code = draw.sample(COLUMNS, seed + 1), ["--code"] * (seed % 2)
    html = report(*(f"--column={name}" for name in kept), *code)
    assert ("LOCAL_in_comment" in html) == bool(code)
    html = re.sub(r'<div class="highlight.*?</div>', "", html, flags=re.DOTALL)  # The cells' code is as written.
    assert found(r"(QUESTION|MAIL|TEAM|TICKET|EXPECTED)_\d", html) == {name.upper() for name in kept}
    assert found(NEVER, html) == set()
    assert set(left_out(html)) == {"it can show a hidden column or an address"}
    assert ("is worse on a group of cases that a hidden column marks" in html) == ("team" not in kept)


def test_code_brings_tracebacks_and_a_misspelt_column_is_refused(notebook):
    assert "LOCAL_in_traceback" in re.search(r'<script type="application/json">.*', report("--code"))[0]
    assert "Did you mean 'question'" in evalbench("report", "a.ipynb", "--column", "qestion").text


def test_an_output_whose_experiment_is_gone_is_left_out_with_a_note(notebook):
    shutil.rmtree("store")
    html = report("--column=question")
    assert found(r"(?:MAIL|TEAM|TICKET|EXPECTED)_\d", html) == set()
    assert "its experiment is not in the store" in left_out(html)
    assert not Path("store").exists()


def test_an_experiment_that_has_changed_since_is_drawn_only_by_execute():
    run = "eb.run([{{'q': 'SHOWN', 'mail': f'MAIL_{{n}}'}} for n in range({})], task, name='a', resume=True)"
    cells = ["import evalbench as eb", "def task(mail): return 1", run.format(3), run.format(5) + ";"]
    write_notebook("b.ipynb", *cells)
    nbformat.write(NotebookClient(nbformat.read("b.ipynb", 4)).execute(), "b.ipynb")
    assert "its experiment has changed since" in left_out(report("--column=q", source="b.ipynb"))
    shutil.rmtree("store")
    html = report("--column=q", "--execute", source="b.ipynb")
    assert ("SHOWN" in html, "3 cases" in html, "MAIL_" in html) == (True, True, False)


def test_the_manuals_first_example_keeps_its_questions_and_its_warning(page):
    quiz = Path(__file__).parents[2] / "docs/samples/quiz.csv"
    variants = "{'old': eb.recorded('old'), 'new': eb.recorded('new')}"
    run = f"import evalbench as eb\neb.run({str(quiz)!r}, {variants}, [eb.scorers.exact()], expected='answer')"
    write_notebook("b.ipynb", run)
    html = report("--execute", source="b.ipynb")
    page.goto(Path("a.html").resolve().as_uri())
    page.get_by_text("new is worse where topic is arithmetic").locator("visible=true").wait_for(timeout=5000)
    assert quiz.read_text("utf-8").splitlines()[1].split(",")[0] in html
