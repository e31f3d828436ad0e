import csv
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest

import evalbench as eb

AWKWARD = [
    '=HYPERLINK("http://example.com", "x")',
    *("+1", "-2+3", "@SUM(A1)", "007", "1/2", "TRUE", "http://example.com", "{=A1}", "_x000D_", "a\nb"),
    *("<r><t>markup</t></r>", "北京大学", "مرحبا", "İstanbul 😀"),
]


@pytest.fixture
def exp():
    data = [{"question": f"Question {n}?", "label": f"own {n}", "expected": f"answer {chr(97 + n)}"} for n in range(12)]

    def shouting(question, label):
        if label == "own 11":
            raise ValueError("broken")
        return f"ANSWER {chr(97 + int(label[4:]))}"

    variants = {"careful": lambda label: f"answer {chr(97 + int(label[4:]))}", "shouting": shouting}
    return eb.run(data, variants, [eb.scorers.exact()], name="careful vs shouting")


def rows_of(path):
    header, *rows = openpyxl.load_workbook(path)["Cases"].iter_rows(values_only=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


def save_as_csv(rows, encoding="utf-8-sig"):
    with Path("back.csv").open("w", newline="", encoding=encoding, errors="replace") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    return "back.csv"


def test_the_workbook_has_the_verdict_and_every_trial(exp):
    book = openpyxl.load_workbook(exp.to_excel("review.xlsx"))
    summary = list(book["Summary"].iter_rows(values_only=True))
    assert summary[2][0].startswith("shouting is worse than careful on exact.")
    assert [row[:3] for row in summary[-2:]] == [("careful", "exact", 1), ("shouting", "exact", 0)]
    rows = pd.DataFrame(rows_of("review.xlsx"))
    for name in ("question", "variant", "exact"):
        assert rows[name].tolist() == exp.df[name].tolist()
    assert rows["data.label"].tolist() == exp.df["label"].tolist()
    assert rows[["label", "note"]].isna().all(axis=None)
    assert rows["error"].iloc[-1] == "ValueError: broken"


def test_text_stays_text():
    texts = [*AWKWARD, "nul\x00 and \ud83d", "😀" * 20_000]
    exp = eb.run({"=question": texts, "n": range(len(texts))}, {"=1+1": lambda n: texts[n], "b": lambda n: texts[n]})
    path = exp.to_excel("review.xlsx", "=what?")
    assert not any(
        b"<f>" in ZipFile(path).read(name) or b"hyperlink " in ZipFile(path).read(name)
        for name in ZipFile(path).namelist()
    )
    outputs = eb.load(path, sheet="Cases")["output"].tolist()[::2]
    assert outputs[: len(AWKWARD)] == AWKWARD
    assert outputs[-1].endswith("[too long for a cell]")
    rows = [row | {"label": "pass"} for row in eb.load(path, sheet="Cases").to_dict("records")]
    assert exp.add_labels(save_as_csv(rows, "cp1252"), encoding="cp1252").added == len(texts)


def test_a_blind_sample_shows_no_variant_or_score_and_is_the_labellers_sample(exp):
    path = exp.to_excel("review.xlsx", sample=8)
    everything = b"".join(ZipFile(path).read(name) for name in ZipFile(path).namelist())
    assert not any(word in everything for word in (b"careful", b"shouting", b"exact"))
    rows = rows_of(path)
    assert len(rows) == 8
    assert rows_of(exp.to_excel("review.xlsx", sample=12))[:8] == rows
    exp.add_labels([row | {"label": "pass"} for row in rows])
    assert exp.calibrate("exact", "human").df["labels"].sum() == 8


def test_labels_come_back_from_a_sorted_and_filtered_workbook_after_a_restart(exp):
    book = openpyxl.load_workbook(exp.to_excel("review.xlsx", "Is it polite?", name="polite"))
    sheet = book["Cases"]
    header, *rows = map(list, sheet.iter_rows(values_only=True))
    sheet.delete_rows(1, 30)
    sheet.title = "Reviewed"
    del book["Summary"]
    sheet.append(["My review"])
    sheet.append([*header, "my own column"])
    for row in sorted(rows[:20], key=lambda row: row[header.index("output")], reverse=True):
        is_polite = row[header.index("variant")] == "careful"
        row[header.index("label")], row[header.index("note")] = ("Pass ", None) if is_polite else (False, "too loud")
        sheet.append(row)
    book.save("review.xlsx")
    assert repr(eb.last().add_labels("review.xlsx")) == "Saved 20 labels as 'polite'."
    df = eb.last().df
    assert df["polite"][:20].tolist() == [True, False] * 10
    assert df["polite"][20:23].isna().all()
    assert df["polite.reason"][1] == "too loud"
    with pytest.raises(eb.EvalbenchError, match="Will not overwrite"):
        exp.to_excel("review.xlsx")


def test_what_does_not_match_is_listed_and_the_rest_is_saved(exp):
    rows = rows_of(exp.to_excel("review.xlsx"))
    for at, label in {0: "yes", 1: "pas", 2: "fail", 3: "fail", 4: "pass", 23: "fail"}.items():
        rows[at]["label"] = label
    rows[2]["row id"], rows[3]["row id"] = "t" + "0" * 14 + "-human", rows[7]["row id"]
    added = exp.add_labels(save_as_csv([*rows, rows[4] | {"label": "fail"}]))
    assert (added.added, added.blank) == (1, 18)
    problems = dict(zip(added.unmatched["row"], added.unmatched["problem"], strict=True))
    wanted = {
        3: "not one of 'pass', 'fail'",
        4: "no trial of this",
        5: "only some columns",
        6: "rows 6, 26",
        25: "no output",
        26: "rows 6, 26",
    }
    assert problems.keys() == wanted.keys()
    assert all(part in problems[row] for row, part in wanted.items())
    assert exp.df["human"].dropna().to_dict() == {0: True}


def test_own_labels_and_a_second_pass_that_only_adds_a_note(exp):
    rows = rows_of(exp.to_excel("review.xlsx", labels=["Polite", "Rude"], name="tone"))
    exp.add_labels([rows[0] | {"label": "polite"}, rows[1] | {"label": "RUDE", "right answer": "answer z"}])
    again = exp.add_labels([rows[0] | {"label": "rude"}, rows[1] | {"note": "shouts"}])
    assert "1 of them replaced a different label" in repr(again)
    assert exp.df.loc[:1, "tone"].tolist() == ["Rude", "Rude"]
    assert exp.df.loc[1, ["tone.reason", "tone.metadata"]].tolist() == ["shouts", {"correction": "answer z"}]
    exp.add_labels([rows[1] | {"label": "polite"}])
    assert "tone.reason" not in exp.df
    assert exp.corrected_data("tone")["expected"][0] == "answer z"


def test_rows_of_the_frame_are_labels_too(exp):
    rows = exp.df.loc[[0, 3], ["case", "variant"]].assign(label=[1, 0])
    assert exp.add_labels(rows).added == 2
    assert exp.df["human"].dropna().to_dict() == {0: True, 3: False}
    assert "several outputs" in exp.add_labels(rows.drop(columns="variant")).unmatched["problem"][0]
    with pytest.raises(eb.EvalbenchError, match="'row id' or 'case'"):
        exp.add_labels(rows[["label"]])


def test_withheld_columns_and_keys_stay_out(monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", key := "sk-0123456789abcdefghijklmnop")
    exp = eb.run(
        [{"question": key, "email": "ann@example.com", "expected": "private"}],
        lambda question: question,
        [eb.scorers.exact()],
    )
    path = exp.to_excel("review.xlsx", columns=["question"])
    everything = b"".join(ZipFile(path).read(name) for name in ZipFile(path).namelist()).decode()
    assert not any(secret in everything for secret in (key, "ann@", "private"))
    assert exp.add_labels([rows_of(path)[0] | {"label": "fail"}]).added == 1


@pytest.mark.parametrize("sample", [60, 30])
def test_crashes_count_against_peoples_labels_at_the_rate_of_the_sample(sample):
    exp = eb.run({"n": range(40)}, {"whole": lambda n: "fine", "crashing": lambda n: "good" if n < 20 else 1 / 0})
    exp.add_labels([row | {"label": "pass"} for row in rows_of(exp.to_excel("review.xlsx", sample=sample))])
    assert exp.summary()["mean"].tolist() == pytest.approx([1, 0.5])


@pytest.mark.parametrize("blind", [False, True])
def test_a_findings_trials_make_a_workbook_and_are_no_random_sample(exp, blind):
    trials = exp.diagnose().trials(0)
    rows = rows_of(exp.to_excel("review.xlsx", trials=trials, blind=blind))
    assert sorted(row["output"] for row in rows) == sorted(trials["output"])
    assert {row["row id"][0] for row in rows} == {"t"}


@pytest.mark.parametrize(
    "form", ["{}", "{}.5", "2024-01-1{}", "The answer is {}.", "-{}", "答案{}?", "x" * 300 + "{}", "the same"]
)
def test_rows_that_were_sorted_on_only_some_columns_do_not_match(form):
    exp = eb.run({"n": range(9)}, lambda n: form.format(n))
    sheet = eb.load(exp.to_excel("review.xlsx"), sheet="Cases").assign(label="pass")
    moved = ["n", "output"] if form == "the same" else ["output"]
    added = exp.add_labels(sheet.assign(**{name: sheet[name].tolist()[::-1] for name in moved}))
    assert (added.added, len(added.unmatched)) == (1, 8)
    assert exp.add_labels(save_as_csv(sheet.to_dict("records"))).added == 9


def test_a_row_matches_after_its_output_was_cut_or_its_number_respelt():
    outputs = ["12 " * 20_000, "1.50", "007", "true", "", "a\x00b"]
    exp = eb.run({"n": range(6)}, lambda n: outputs[n])
    rows = [row | {"label": "pass"} for row in rows_of(exp.to_excel("review.xlsx"))]
    rows[1]["output"], rows[2]["output"], rows[3]["output"] = "1.5", "7", "TRUE"
    assert exp.add_labels(save_as_csv(rows)).added == 6


def test_a_row_with_only_a_note_is_no_label(exp):
    rows = rows_of(exp.to_excel("review.xlsx"))
    added = exp.add_labels([rows[0] | {"label": "pass"}, rows[1] | {"note": "hm"}, rows[2] | {"right answer": "x"}])
    assert (added.added, added.noted, exp.df["human"].count()) == (1, 2, 1)
    assert repr(added).startswith("Saved 1 label as 'human'.\nSaved a note or a right answer for 2 outputs")


def test_added_labels_have_a_banner_that_warns_of_rows_that_were_not_saved(exp):
    rows = exp.df[["case", "variant"]].head(3)
    whole = exp.add_labels(rows.assign(label=["pass", "fail", "pass"]))._repr_html_()
    assert "<strong>Saved 3 labels as" in whole
    assert "⚠" not in whole
    part = exp.add_labels(rows.assign(label=["pass", "maybe", None]))._repr_html_()
    assert "but 1 output did not match.</strong>" in part
    assert all(text in part for text in ("⚠", "Row 3", "maybe"))
