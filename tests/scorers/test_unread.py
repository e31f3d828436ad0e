import evalbench as eb


def experiment(unread, wrong):
    said = ["seven"] * unread + ["8"] * wrong + ["7"] * (40 - unread - wrong)
    data = [{"n": n, "old": "7", "new": new, "expected": 7} for n, new in enumerate(said)]
    return eb.run(data, [eb.recorded("old"), eb.recorded("new")], eb.scorers.number())


def test_a_verdict_says_when_unread_outputs_could_change_it():
    experiment(unread=12, wrong=1)
    shown = " ".join(repr(eb.last().compare()).split())
    assert "new is worse than old" in shown
    assert "The answer in 12 outputs could not be read and counts as wrong, which could change this verdict." in shown


def test_unread_outputs_are_counted_where_they_cannot_change_the_verdict():
    shown = " ".join(repr(experiment(unread=2, wrong=15)).split())
    assert "number could not read 2 outputs" in shown
    assert "could change this verdict" not in shown


def test_the_wording_of_a_reason_does_not_make_an_output_unanswered():
    def found(score):
        return eb.run([{"n": 1}, {"n": 2}], lambda n: n, lambda output: score).diagnose().df["kind"].tolist()

    assert found(eb.Score(False, "no answer could be more wrong")) == []
    assert found(eb.Score(False, "has no table", no_answer="absent")) == ["no_answer"]
