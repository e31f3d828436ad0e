import json

import pytest

import evalbench as eb
from evalbench._util.reportable import ReportOptions
from evalbench.errors import NotFound, UsageError

NOTES = ["Too long.", "too  long", "Too long", "Rambles", "Rude to Ann", "rude to ann!", None, "Great"]


@pytest.fixture
def exp():
    data = [{"question": f"q{n}", "mail": f"m{n}", "reply": f"r{n}"} for n in range(len(NOTES))]
    exp = eb.run(data, eb.recorded("reply"), progress=False)
    exp.add_labels(exp.df[["case"]].assign(label=["fail"] * 5 + [None, "fail", "pass"], note=NOTES))
    return exp


def outputs(diagnosis):
    return [diagnosis.trials(i)["output"].tolist() for i in diagnosis.df.index]


def test_without_a_model_equal_notes_are_grouped(exp):
    diagnosis = exp.diagnose(notes="human")
    assert outputs(diagnosis) == [["r0", "r1", "r2"], ["r4", "r5"], ["r3"]]
    assert diagnosis.df["finding"][0] == "3 of 6 notes fit the theme “Too long.”"
    assert diagnosis.trials(1)["theme.reason"].tolist() == NOTES[4:6]
    with pytest.raises(UsageError, match="name one for the judge"):
        diagnosis.judge(0)


def test_themes_are_renamed_and_merged_in_a_copy_and_become_judges(exp, server):
    first = exp.diagnose(notes="human")
    merged = first.merge(0, 2, name="Wordy").rename(1, "Rude", "It insults the customer.")
    assert outputs(merged) == [["r0", "r1", "r2", "r3"], ["r4", "r5"]]
    assert len(first.df) == 3
    server.respond = lambda request: json.dumps({"answer": "yes" if "r4" in request.prompt else "no"})
    exp.score(merged.judge(1, model=server.model()))
    assert exp.df.query("rude")["output"].tolist() == ["r4"]
    assert "Rude: It insults the customer." in str(server.seen[0].body)
    assert "m0" not in str([request.body for request in server.seen])
    assert "Wordy: Too long. Or: Rambles" in repr(merged.judge(0, model=server.model()))
    with pytest.raises(UsageError, match="Another theme is called 'wordy'"):
        merged.rename(1, "wordy")


def test_a_model_groups_the_notes_and_sorts_each_different_one_once(exp, server):
    themes = [{"name": name, "description": f"It is {name}.", "fix": "Stop."} for name in ("wordy", "rude")]

    def respond(request):
        if "<notes-" in request.prompt:
            return json.dumps({"themes": themes})
        return json.dumps({"answer": "rude" if "ude" in request.prompt else "wordy"})

    server.respond = respond
    diagnosis = exp.diagnose(notes="human", model=server.model())
    assert outputs(diagnosis) == [["r0", "r1", "r2", "r3"], ["r4", "r5"]]
    assert len(server.seen) == 1 + 3
    assert "model-labelled theme “Padding”" in diagnosis.rename(0, "Padding").df["finding"][0]


def test_a_report_that_hides_a_column_leaves_the_notes_out(exp):
    diagnosis = exp.diagnose(notes="human")
    assert "Ann" in diagnosis._report_html(ReportOptions())
    assert "Ann" not in diagnosis._report_html(ReportOptions(["question"]))


def test_labels_without_notes_are_refused(exp):
    exp.add_labels(exp.df[["case"]].assign(label="pass"), name="second")
    with pytest.raises(UsageError, match="No label in 'second' has a note"):
        exp.diagnose(notes="second")
    with pytest.raises(NotFound, match="human"):
        exp.diagnose(notes="humans")
