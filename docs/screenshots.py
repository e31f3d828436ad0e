"""Takes the manual's pictures: each is the output, in JupyterLab, of the example that stands above it.

./dev python -m docs.screenshots            # all of them
./dev python -m docs.screenshots traces.md  # one page's
./dev python -m docs.screenshots loop.png   # the README's, from the saved outputs of the first tutorial
"""

import io
import re
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import nbformat
from PIL import Image, ImageOps
from playwright.sync_api import Locator, expect

from tests.support.browser import Lab, chromium, offline_page
from tests.support.examples import EXAMPLE

DOCS = Path(__file__).parent
SCALE = 1.5
PATIENCE = 900_000  # Milliseconds. Some examples run the local model.
HEIGHTS = {"table.png": 752, "comparison.png": 652, "leaderboard.png": 380, "playground.png": 935}
LOOP = {
    "Is my change better?": "exp = eb.run(...)",
    "Why do cases fail?": "exp.diagnose()",
    "What should I change?": "eb.improve(...)",
}
LOOP_STYLE = """
body { margin: 0; font: 14px/1.4 system-ui, sans-serif; color: #1f2328 }
main { display: grid; grid-template-columns: 215px 1fr; width: 1000px }
main > * { min-width: 0; padding: 12px 0; border-top: 1px solid #d0d7de }
main > :nth-child(-n + 2) { border: 0 }
h2 { margin: 0 0 6px; font-size: 15px }
header code { color: #0550ae }
p { margin: 0 0 4px }
"""


def open_a_case(output: Locator) -> None:
    output.locator("table.cases tbody tr").first.click()


def open_a_finding(output: Locator) -> None:
    output.locator("summary").first.click()


def take_a_suggestion(output: Locator) -> None:
    output.get_by_role("button", name="Suggest").click()
    expect(output.locator(".playground")).to_contain_text("attempt 2: 20/20", timeout=PATIENCE)
    expect(output.get_by_role("button", name="Stop")).to_be_disabled()


def wait_for_the_job(output: Locator) -> None:
    expect(output.get_by_role("status")).to_contain_text("finished")


ACTIONS = {
    "job.png": wait_for_the_job,
    "trace.png": open_a_case,
    "diagnosis.png": open_a_finding,
    "playground.png": take_a_suggestion,
}


def save(output: Locator, name: str) -> None:
    output.page.mouse.move(0, 0)
    output.page.wait_for_timeout(2000)  # Widgets and charts draw after their cell has ended.
    image = Image.open(io.BytesIO(output.screenshot())).convert("RGB")
    image = image.crop((0, 0, image.width, min(image.height, HEIGHTS.get(name, 1000) * SCALE)))
    image = ImageOps.expand(image.crop(ImageOps.invert(image).getbbox()), 18, "white")
    image.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1).save(DOCS / "images" / name, optimize=True)


def take_pictures(lab: Lab, examples: list[re.Match[str]]) -> None:
    lab.open(*(example["code"] for example in examples))
    for index, example in enumerate(examples):
        lab.run_cell(index)
        cell = lab.page.locator(".jp-Cell").nth(index)
        expect(cell.locator(".jp-InputPrompt")).to_have_text(f"[{index + 1}]:", timeout=PATIENCE)
        if name := example["picture"]:
            output = cell.locator(".jp-OutputArea-output:visible").last
            if name in ACTIONS:
                ACTIONS[name](output)
            save(output, name)
            print(name)


def picture_the_loop() -> None:
    """Each question beside the top of the output that answers it."""
    notebook = nbformat.read(DOCS.parent / "notebooks/1-quick-start.ipynb", as_version=4)
    outputs = [cell.outputs[-1].data["text/html"] for cell in notebook.cells if cell.get("outputs")][-len(LOOP) :]
    rows = (
        f"<header><h2>{question}</h2><code>{code}</code></header><section>{output}</section>"
        for (question, code), output in zip(LOOP.items(), outputs, strict=True)
    )
    with chromium() as browser:
        page = offline_page(browser, device_scale_factor=SCALE)
        page.set_content(f"<style>{LOOP_STYLE}</style><main>{''.join(rows)}</main>")
        verdict, diagnosis, improvement = page.locator("main > section").all()
        expect(verdict.locator(".finding").first).to_be_visible()
        keep_only(verdict, verdict.locator(".finding").first, verdict.locator(".scroll").first)
        keep_only(diagnosis, *diagnosis.locator("> div > div, summary").all()[:3])
        keep_only(improvement, improvement.locator("> div > div").first, *improvement.locator("pre span").all()[:5])
        save(page.locator("main"), "loop.png")


def keep_only(output: Locator, *parts: Locator) -> None:
    """Hides all that neither holds one of these parts nor is inside one."""
    output.evaluate(
        """(output, parts) => {
            const path = node => node === output ? [] : [node, ...path(node.parentNode ?? node.host)];
            const kept = new Set(parts.flatMap(path));
            for (const node of kept)
                for (const other of node.parentNode?.children ?? []) if (!kept.has(other)) other.style.display = "none";
        }""",
        [part.element_handle() for part in parts],
    )


def main(names: list[str]) -> None:
    for name in names or ["loop.png", *sorted(path.name for path in DOCS.glob("*.md"))]:
        if name == "loop.png":
            picture_the_loop()
            continue
        examples = list(EXAMPLE.finditer((DOCS / name).read_text("utf-8")))
        while examples and not examples[-1]["picture"]:
            examples.pop()
        if not examples:
            continue
        with tempfile.TemporaryDirectory() as folder, chromium() as browser:
            shutil.copytree(DOCS / "samples", Path(folder, "docs/samples"))
            page = offline_page(browser, device_scale_factor=SCALE)
            page.set_viewport_size({"width": 1400, "height": 4000})
            with closing(Lab(page, Path(folder))) as lab:
                take_pictures(lab, examples)


if __name__ == "__main__":
    main(sys.argv[1:])
