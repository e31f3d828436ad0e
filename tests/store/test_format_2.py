"""The files of format 2 keep opening. `write_fixtures` made them, and is not to be run again."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import evalbench as eb

FIXTURES = Path(__file__).parents[1] / "fixtures"


def write_fixtures():
    def look(image):
        with eb.step("measure", input=image.size) as step:
            step.output = image.width
            eb.agents.log_tool_call("ruler", {"unit": "px"}, result=image.width)
        eb.agents.log_usage(10, 2, model="m", cost=0.25)
        return f"<think>Hm.</think>{image.width}"

    rows = [{"image": Image.new("RGB", (width, 1), "red"), "expected": "2"} for width in (2, 3)]
    eb.run(rows, look, [eb.scorers.exact()], name="format 2", repeats=2).to_parquet("format-2.parquet")


@pytest.mark.parametrize("ending", ["db", "parquet"])
def test_outputs_scores_spans_media_and_payments_open(ending):
    Path("store").mkdir(exist_ok=True)
    if ending == "db":
        shutil.copy(FIXTURES / "format-2.db", "store/evalbench.db")
    exp = eb.last() if ending == "db" else eb.read_parquet(FIXTURES / "format-2.parquet")
    assert exp.df[["output", "output.reasoning", "exact", "cost"]].values.tolist() == (
        [["2", "Hm.", True, 0.25]] * 2 + [["3", "Hm.", False, 0.25]] * 2
    )
    assert [image.getpixel((image.width - 1, 0)) for image in exp.df["image"]] == [(255, 0, 0)] * 4
    assert exp.spans["name"].tolist() == ["measure", "ruler", "m"] * 4
    assert exp.usage()["spent"].sum() == 1
