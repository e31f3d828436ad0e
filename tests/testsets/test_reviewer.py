import pandas as pd
import pytest
from playwright.sync_api import expect

import evalbench as eb
from evalbench.errors import UsageError

CASES = [
    {
        "question": f"Question {n}?",
        "expected": n,
        "quote": "It costs <b>12</b>.",
        "source": f"help/{n}.md",
        "generated_passage": "Before. It costs <b>12</b>. After.",
    }
    for n in range(4)
]


def test_decisions_stay_with_their_cases_and_the_original_is_untouched():
    cases = pd.DataFrame(CASES, index=[5, 5, 6, 7])
    panel = eb.review(cases)
    for index, change in [(0, {"question": "Edited?"}), (0, {"decision": "keep"}), (2, {"decision": "drop"})]:
        panel._act({"index": index, "change": change})
    wanted = [["Edited?", 0, True], ["Question 1?", 1, False], ["Question 3?", 3, False]]
    assert panel.df[["question", "expected", "reviewed"]].values.tolist() == wanted
    assert eb.review(CASES[::-1]).df[["question", "expected", "reviewed"]].values.tolist() == wanted[::-1]
    assert cases.to_dict("records") == CASES
    panel.df.to_csv("cases.csv", index=False)
    assert eb.review("cases.csv").df["reviewed"].tolist() == [True, False, False]
    with pytest.raises(UsageError, match="a question and an expected column"):
        eb.review([{"question": "Why?"}])


@pytest.mark.slow
def test_cases_are_kept_edited_and_dropped_by_keyboard(lab, page):
    lab.open(f"import evalbench as eb\neb.review({CASES!r})")
    lab.run_cell(0)
    panel = page.locator(".reviewer")
    expect(panel.locator("mark")).to_have_text("It costs <b>12</b>.")
    panel.get_by_text("Case 1").click()
    for keys in ("k", "d", "e", "End", " kd", "Tab", "End", "0", "Enter", "k", "d", "d", "ArrowLeft"):
        (page.keyboard.type if keys.startswith(" ") else page.keyboard.press)(keys)
    expect(panel).to_contain_text("2 kept and 2 dropped, of 4")
    page.keyboard.press("Backspace")
    expect(panel).to_contain_text("2 kept and 1 dropped, of 4")
    assert eb.review(CASES).df[["question", "expected", "reviewed"]].values.tolist() == [
        ["Question 0?", 0, True],
        ["Question 2? kd", "20", True],
        ["Question 3?", 3, False],
    ]
