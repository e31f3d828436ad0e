"""Media in the table and in reports, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import evalbench as eb
from tests.support.protocols import picture

PDF = b"%PDF-1.4\n" + b" " * 3000


@pytest.fixture
def exp(server):
    server.respond = lambda request: "a cat"
    rows = [
        {"question": f"What is in picture {n}?", "image": eb.Media(picture(n, 500)), "leaflet": eb.Media(PDF)}
        for n in range(30)
    ]
    ask = eb.Prompt("{{ question }} {{ image }} {{ leaflet }}", model=server.model())
    return eb.run(rows, {"ask": ask, "draw": lambda image: image.to_pil().rotate(90)})


def widths(images):
    return images.evaluate_all("images => Promise.all(images.map(one => one.decode().then(() => one.naturalWidth)))")


def test_a_report_shows_thumbnails_of_data_outputs_and_prompts(page, exp):
    page.goto(exp.to_html("report.html").absolute().as_uri())
    row = page.locator("table.cases tbody tr").first
    expect(row.locator(".media")).to_have_text("application/pdf, 3 kB")
    assert widths(row.locator("img")) == [384, 384]
    row.click()
    page.get_by_text("Prompt", exact=True).first.click()
    expect(page.locator(".turn img")).to_have_count(1)
    assert widths(page.locator("dl img, .output img")) == [384, 384]
    assert (page.errors, page.blocked) == ([], [])


def test_a_row_has_the_question_beside_the_picture_and_an_open_case_all_of_the_picture(page):
    question = "What is the number that is written in this picture?"
    rows = [{"image": [eb.Media(picture(n, 500))], "question": question} for n in range(3)]
    page.set_content(eb.run(rows, lambda image, question: "7")._repr_html_())
    row = page.locator("table.cases tbody tr").first
    expect(row.locator(".preview").first).to_have_text(question)
    expect(row.locator("img")).to_have_css("background-image", re.compile("gradient"))
    row.click()
    assert widths(page.locator("dl img")) == [384]
    assert page.locator("dl .text:has(img)").evaluate("box => box.scrollHeight <= box.clientHeight")


def test_a_notebook_output_shrinks_them_to_fit(page, exp):
    page.set_content(html := exp._repr_html_())
    assert len(html) < 1_000_000
    assert widths(page.locator("table.cases tbody tr").first.locator("img")) == [96, 96]


def test_a_column_that_is_left_out_takes_its_pictures_along(server):
    exp = eb.run([{"n": 1, "passport": eb.Media(picture())}], eb.Prompt("{{ n }} {{ passport }}", model=server.model()))
    assert "image/webp" in exp.to_html("all.html").read_text()
    assert "image/webp" not in exp.to_html("some.html", columns=["n"]).read_text()
