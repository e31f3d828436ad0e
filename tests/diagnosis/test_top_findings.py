"""The top findings of the diagnosis, under the verdict."""

import pytest
from playwright.sync_api import expect

import evalbench as eb
from evalbench._util.reportable import ReportOptions
from tests.support.cases import echo, questions

REFUSAL = "I'm sorry, but I can't help with that."


def refusing(question):
    return REFUSAL if int(question[1:]) % 5 == 0 else question


def empty(question):
    return "" if int(question[1:]) < 3 else question


def test_an_experiment_explains_failures_and_a_comparison_regressions():
    exp = eb.run(questions(40), {"old": empty, "new": refusing}, eb.scorers.exact())
    for text in (repr(exp), exp._repr_html_().partition("<script")[0]):
        assert "Why trials fail on exact" in text
        assert "All 8 failures refuse to answer" in text
        assert "All 3 failures give no answer" in text
    for text in (repr(exp.compare()), exp.compare()._repr_html_().partition("<script")[0]):
        assert "All 7 regressions refuse to answer" in text
        assert "give no answer" not in text
    assert "Why" not in repr(eb.run(questions(5), echo, eb.scorers.exact()))


def test_a_finding_leads_to_its_cases_and_follows_the_variants_on_show(page):
    variants = {"a": echo, "b": echo, "c": refusing, "d": empty, "e": echo}
    exp = eb.run(questions(40), variants, eb.scorers.exact())
    assert "give no answer" not in repr(exp)
    page.goto(exp.to_html("report.html").resolve().as_uri())
    page.get_by_label("Variant", exact=True).select_option("c")
    expect(page.locator(".causes li")).to_have_count(1)
    page.get_by_text("Why trials fail").click()
    page.get_by_role("button", name="Show 8 cases").click()
    expect(page.get_by_label("Finding").locator(":checked")).to_contain_text("c: All 8 failures refuse")
    expect(page.locator("table.cases td.position")).to_have_text([str(n) for n in range(1, 41, 5)])
    page.get_by_label("Variant", exact=True).select_option("d")
    expect(page.locator(".causes[open]")).to_contain_text("d: All 3 failures give no answer")
    expect(page.get_by_label("Finding")).to_have_count(0)
    expect(page.locator("table.cases tbody tr")).to_have_count(20)


def test_a_finding_in_the_explorer_selects_all_its_cases(monkeypatch):
    monkeypatch.setattr("evalbench.diagnosis.top_findings.MOST_READ", 10)
    exp = eb.run(questions(30), lambda: "", eb.scorers.exact())
    assert "sampled from 30" in repr(exp)
    explorer = exp.explore()
    [finding] = explorer.table["diagnosis"]["findings"]
    explorer.query = explorer.query | {"facets": {"Finding": finding}}
    assert len(explorer.selection) == 30


@pytest.fixture
def private():
    """Its findings quote a slice, an expected answer and an error."""
    data = [
        {"question": f"q{n}", "team": f"SECRET_team{n // 30}", "expected": f"SECRET_answer{n}".lower()}
        for n in range(90)
    ]

    def task(question):
        if (n := int(question[1:])) in (40, 41, 42):
            raise KeyError("SECRET_error")
        return f"wrong {n}" if n < 30 else f"secret_answer{n}" if n < 85 else f"secret_answer{n}!"

    exp = eb.run(data, task, eb.scorers.exact())
    assert all(text in repr(exp) for text in ("SECRET_team0", "for “secret_answer85”", "SECRET_error"))
    return exp


def test_findings_in_a_report_quote_nothing_that_is_withheld(private):
    html = private.to_html("report.html", columns=["question"]).read_text("utf-8")
    assert ("SECRET" in html, "for “secret" in html, "crash with" in html) == (False, False, True)


def test_a_finding_in_a_report_opens_its_cases(private, page):
    page.goto(private.to_html("a.html").resolve().as_uri())
    page.get_by_text("Why trials fail").click()
    page.get_by_role("button", name="Show 3 cases").click()
    expect(page.locator("table.cases td.position")).to_have_text(["41", "42", "43"])


def test_a_diagnosis_opens_with_what_to_do_first_unless_it_is_in_a_report(private):
    diagnosis = private.diagnose()
    assert "Start with finding 0." in diagnosis._repr_html_().partition("<details")[0]
    shared = diagnosis._report_html(ReportOptions())
    assert "right answer" in shared
    assert not any(advice in shared for advice in ("Start with", "normalize=", ".trials("))
