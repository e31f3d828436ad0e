"""Takes the manual's pictures: each is the output, in JupyterLab, of the example that stands above it.

./dev python -m docs.screenshots            # all of them
./dev python -m docs.screenshots traces.md  # one page's
"""

import io
import re
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import Locator, expect

from tests.support.browser import Lab, chromium, offline_page
from tests.support.examples import EXAMPLE

DOCS = Path(__file__).parent
SCALE = 1.5
PATIENCE = 900_000  # Milliseconds. Some examples run the local model.
HEIGHTS = {"table.png": 752, "comparison.png": 665, "leaderboard.png": 480, "playground.png": 935}


def open_a_case(output: Locator) -> None:
    output.locator("table.cases tbody tr").first.click()


def open_a_finding(output: Locator) -> None:
    output.locator("summary").first.click()


def take_a_suggestion(output: Locator) -> None:
    output.get_by_role("button", name="Suggest").click()
    expect(output.locator(".playground")).to_contain_text("attempt 2 is a suggestion", timeout=PATIENCE)
    expect(output.get_by_role("button", name="Stop")).to_be_disabled()


ACTIONS = {"trace.png": open_a_case, "diagnosis.png": open_a_finding, "playground.png": take_a_suggestion}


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


def main(names: list[str]) -> None:
    for path in [DOCS / name for name in names] or sorted(DOCS.glob("*.md")):
        examples = list(EXAMPLE.finditer(path.read_text("utf-8")))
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
