from pathlib import Path

import nbformat
import pytest
from nbformat.sign import NotebookNotary
from nbformat.v4 import new_code_cell, new_notebook, new_output

import evalbench as eb
from tests.support.browser import write_notebook, write_outputs
from tests.support.suites import evalbench


def test_a_notebook_that_was_never_run_gets_advice_and_no_page():
    write_notebook("a.ipynb", "1 + 1")
    result = evalbench("report", "a.ipynb")
    assert (result.code != 0, "add --execute" in result.text, Path("a.html").exists()) == (True, True, False)


@pytest.mark.parametrize("source", ["a.ipynb", "saved"])
def test_a_folder_is_no_place_for_the_page(source):
    write_notebook("a.ipynb")
    eb.run([{"n": 1}], lambda n: n, name="saved")
    result = evalbench("report", source, "-o", ".")
    assert (result.code != 0, result.text) == (True, "Error: . is a folder. Give the name of a file in it.\n")


def test_an_output_with_no_copy_for_reports_is_never_passed_through():
    exp = eb.run([{"mail": "PRIVATE", "expected": "a"}], lambda mail: "b", eb.scorers.exact())
    write_outputs("a.ipynb", exp._repr_html_(), exp.diagnose()._repr_html_(), "<p>My own</p>")
    result = evalbench("report", "a.ipynb")
    html = Path("a.html").read_text("utf-8")
    assert ("PRIVATE" in html, html.count("An output was left out"), "My own" in html) == (False, 2, True)
    assert "Left out 2 outputs" in result.text
    assert "--execute" in result.text


def test_a_missing_kernel_is_named():
    metadata = {"kernelspec": {"name": "theirs", "display_name": "Theirs"}}
    nbformat.write(new_notebook(cells=[new_code_cell("1")], metadata=metadata), "a.ipynb")
    text = evalbench("report", "a.ipynb", "--execute").text
    assert ("needs the kernel 'theirs'" in text, "Traceback" in text) == (True, False)


@pytest.mark.parametrize("options", [[], ["--code"]])
def test_download_bars_stay_out_of_a_report(options):
    bar = "Fetching 5 files:   0%|          | 0/5 [00:00<?, ?it/s]"
    widget = {"application/vnd.jupyter.widget-view+json": {"model_id": "1"}}
    outputs = [
        new_output("display_data", widget | {"text/plain": bar}),
        new_output("display_data", {"text/plain": "Fetching (incomplete total...): 0.00B [00:00, ?B/s]"}),
        new_output("stream", name="stderr", text=f"\r{bar}\x1b[A\n\x1b[A\r{bar}\n"),
        new_output("stream", name="stdout", text="It got 80% right."),
    ]
    nbformat.write(new_notebook(cells=[new_code_cell(outputs=outputs)]), "a.ipynb")
    assert evalbench("report", "a.ipynb", *options).code == 0
    html = Path("a.html").read_text("utf-8")
    assert ("Fetching" in html, "80% right" in html) == (False, True)


def test_only_fresh_copies_of_the_tutorials_are_trusted(monkeypatch, tmp_path):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    Path("evalbench-notebooks").mkdir()
    write_notebook("evalbench-notebooks/1-quick-start.ipynb", "from_a_stranger()")
    evalbench("notebooks", "--no-lab")
    notebooks = [nbformat.read(path, 4) for path in sorted(Path("evalbench-notebooks").glob("*.ipynb"))]
    assert [*map(NotebookNotary().check_signature, notebooks)] == [False] + [True] * (len(notebooks) - 1)


def test_a_key_that_a_cell_holds_is_hidden_where_a_cell_printed_it():
    key = "q7Zt2mXw9LpR4vKd"
    printed = new_output("stream", name="stdout", text=f"Signed in with {key} as admin")
    cell = new_code_cell(f'client = Client(api_key="{key}")\nprint(client)', outputs=[printed])
    nbformat.write(new_notebook(cells=[cell]), "a.ipynb")
    evalbench("report", "a.ipynb")
    assert "Signed in with [redacted] as admin" in Path("a.html").read_text("utf-8")
