import itertools

import pytest

import evalbench as eb
from evalbench.errors import NotFound, Unavailable, UsageError
from tests.support.cases import bbh, bbh_variants, echo, hidden_damage, questions, scored

T, F = [True], [False]


@pytest.mark.parametrize(
    ("task", "improved", "regressed", "p", "verdict"),
    [
        ("boolean_expressions", 20, 9, 0.06143, "unclear"),
        ("dyck_languages", 65, 40, 0.01874, "better"),
        ("object_counting", 122, 2, 7.289e-34, "better"),
        ("sports_understanding", 67, 5, 6.388e-15, "better"),
        ("word_sorting", 19, 44, 0.002228, "worse"),
    ],
)
def test_bbh_chain_of_thought_against_direct(public_data, task, improved, regressed, p, verdict):
    comparison = eb.run(bbh(public_data, task), bbh_variants(), eb.scorers.exact(), expected="target").compare("direct")
    [row] = comparison.df.to_dict("records")
    assert (row["improved"], row["regressed"], row["cases"], row["verdict"]) == (improved, regressed, 250, verdict)
    assert row["p_value"] == pytest.approx(p, rel=1e-3, abs=0)
    assert (row["low"] < 0 < row["high"]) == (p > 0.05)
    assert (len(comparison.improvements()), len(comparison.regressions())) == (improved, regressed)


def test_tau_bench_as_clustered_rows_and_as_repeats(public_data):
    rows = eb.load(public_data / "tau_bench/gpt-4o-airline.json")[["task_id", "reward"]]
    rewards = {task: iter(group) for task, group in rows.groupby("task_id")["reward"]}
    for exp in (
        eb.run(rows, eb.recorded("reward"), lambda output: output, cluster_by="task_id"),
        eb.run(
            [{"task": task} for task in rewards], lambda task: next(rewards[task]), lambda output: output, repeats=4
        ),
    ):
        assert exp.pass_at_k()["pass^k"].tolist() == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
        assert exp.pass_at_k()["pass@k"][3] == pytest.approx(0.72)
        assert exp.summary()["stderr"][0] == pytest.approx(0.0522, abs=5e-5)


def test_noise_is_unclear_and_says_what_could_be_detected():
    comparison = scored(a=T * 11 + F * 9 + T * 80, b=F * 11 + T * 9 + T * 80).compare("a")
    assert comparison.df[["verdict", "improved", "regressed"]].values.tolist() == [["unclear", 9, 11]]
    assert "smallest difference that 100 cases can reliably show is about 14.2 pts" in comparison.verdict


def test_damage_that_the_mean_hides_is_named_unasked():
    exp = hidden_damage()
    assert exp.summary()["mean"].round(2).tolist() == [0.77, 0.8]
    assert exp.compare("old").slices()[["column", "value", "cases"]].values.tolist() == [["topic", "billing", 30]]
    assert len(exp.compare("old").slices(all=True)) == 10
    for shown in (repr(exp), exp.compare("old")._repr_html_()):
        assert "new is worse where topic is billing: grade goes from 76.7% to 26.7%" in shown


def test_a_list_of_tags_makes_slices_too():
    tags = [["hard", "long"] if n < 10 else ["long"] * (n % 2) for n in range(40)]
    slices = scored(a=T * 10 + F * 30, b=F * 10 + T * 30, columns={"tags": tags}).compare().slices()
    assert slices["value"].tolist() == ["hard"]


def test_lower_is_better():
    mistakes = eb.scorer(lambda output: output, name="mistakes", higher_is_better=False)
    comparison = scored(a=range(5, 25), b=[n - 2 - n % 2 for n in range(5, 24)] + [25], scorer=mistakes).compare()
    assert comparison.df[["verdict", "improved", "regressed"]].values.tolist() == [["better", 19, 1]]
    assert comparison.regressions()[["n", "baseline_output", "output", "difference"]].values.tolist() == [
        [19, 24, 25, 1]
    ]


def test_the_primary_score_is_corrected_across_variants_and_the_rest_across_all():
    scorers = dict.fromkeys(["first", "second", "third"], lambda output: output)
    df = scored(a=F * 20, b=T * 7 + F * 13, c=F * 20, scorer=scorers).compare().df.query("variant == 'b'")
    assert (df["p_adjusted"] / df["p_value"]).tolist() == pytest.approx([2, 4, 4])
    assert df["verdict"].tolist() == ["better", "unclear", "unclear"]


@pytest.mark.parametrize(("gaps", "verdict"), [(1, "better"), (8, "unclear")])
def test_a_verdict_that_gaps_could_overturn_is_unclear(gaps, verdict):
    comparison = scored(a=F * 12 + T * 18, b=T * (30 - gaps) + [Unavailable("down")] * gaps).compare()
    assert comparison.df[["verdict", "gaps", "cases"]].values.tolist() == [[verdict, gaps, 30 - gaps]]
    assert ("enough to overturn" in comparison.verdict) == (verdict == "unclear")


def test_repeats_tell_steady_changes_from_flaky_ones():
    flips = itertools.cycle([True, False])
    variants = {"a": lambda: True, "b": lambda question: question == "q1" and next(flips)}
    regressions = (
        eb.run(questions(2), variants, lambda output: output, repeats=2, concurrency=1).compare().regressions()
    )
    assert regressions[["question", "score", "steady", "output"]].values.tolist() == [
        ["q0", 0, True, False],
        ["q1", 0.5, False, False],
    ]


def test_the_change_in_prompt_and_usage(server):
    cheap = eb.Prompt("{{ question }}", model=server.model(price=(1, 1)))
    dear = cheap.replace(template="{{ question }}\nThink.", model=server.model(price=(3, 3)))
    comparison = eb.run(questions(2), {"cheap": cheap, "dear": dear}, eb.scorers.exact()).compare()
    assert "\n+Think." in comparison.diff
    assert comparison.usage().set_index("measure")["relative"][["cost", "input_tokens"]].tolist() == pytest.approx(
        [2, 0]
    )


def test_experiments_pair_by_their_inputs_and_report_the_rest():
    old = eb.run(questions(10), str.upper, [eb.scorers.exact(), eb.scorers.contains()], name="old", repeats=2)
    rows = [row | {"note": "extra"} for row in questions(11)[:0:-1]]
    rows[-1]["expected"] = "relabelled"
    comparison = eb.compare(old, eb.run(rows, echo, eb.scorers.exact(), name="new"))
    assert comparison.df[["variant", "baseline", "cases", "improved", "verdict"]].values.tolist() == [
        ["new", "old", 8, 8, "better"]
    ]
    assert comparison.improvements()[["baseline_output", "output"]].values.tolist()[0] == ["Q2", "q2"]
    assert comparison.notes == [
        "1 case of old had no partner, and stayed out.",
        "1 case of new had no partner, and stayed out.",
        "The expected answer is different in 1 case of new.",
        "Left out, as not every experiment has it: 'contains' of old.",
        "1 case stayed out of 'exact': the labels or the scorer changed, and the older outputs have no newer score.",
    ]
    assert "did not run" not in repr(comparison)


def test_experiments_pair_by_id_or_by_named_columns():
    def run(ids, text, **options):
        return eb.run([{"key": id, "question": f"{text}{id}"} for id in ids], echo, lambda: 1, name="same", **options)

    assert (
        eb.compare(run([1, 2], "a", id="key"), run(["2", "1"], "b"))
        .notes[0]
        .startswith("The input 'question' is different in 2")
    )
    with pytest.raises(UsageError, match="no case in common.*on="):
        eb.compare(run([1, 2], "a"), run([1, 2], "b"))
    assert eb.compare(run([1, 2], "a"), run([1, 2], "b"), on="key").df["cases"][0] == 2


def test_each_variant_meets_its_namesake_in_the_earlier_experiment():
    old, new = scored(a=T * 9, b=F * 9, options={"name": "old"}), scored(b=F * 9, c=F * 9, options={"name": "new"})
    assert new.compare(old).df[["variant", "baseline", "verdict"]].values.tolist() == [
        ["new: b", "old: b", "unclear"],
        ["new: c", "old: a", "worse"],
    ]


def test_mistakes_are_named():
    with pytest.raises(NotFound, match="Did you mean 'plain'"):
        scored(plain=T, terse=T).compare("plan")
    with pytest.raises(UsageError, match="only one variant"):
        scored(plain=T).compare()


def test_confusion_counts_odd_answers_and_failures_as_wrong():
    outputs = ["cat", "Cat.", "dog", "dog", "a bird", ValueError()]
    confusion = scored(a=outputs, columns={"expected": ["cat"] * 3 + ["dog"] * 3}).confusion()
    assert confusion.matrix.loc["a"].to_dict("split") == {
        "index": ["cat", "dog"],
        "columns": ["cat", "dog", "(other)", "(failed)"],
        "data": [[2, 1, 0, 0], [0, 1, 1, 1]],
    }
    scores = confusion.df[["precision", "recall", "f1"]].values.ravel()
    assert scores.tolist() == pytest.approx([1, 2 / 3, 0.8, 0.5, 1 / 3, 0.4, 0.75, 0.5, 0.6])


def test_cases_are_not_paired_on_a_column_that_does_not_tell_them_apart():
    old, new = (
        eb.run([{name: f"q{n}", "topic": n % 2} for n in range(6)], lambda: 1, {"ok": lambda: True})
        for name in ("q", "question")
    )
    with pytest.raises(UsageError, match="share only 'topic'"):
        eb.compare(old, new)


def test_the_diff_shows_an_edited_prompt_constant_and_names_other_changed_values(tmp_path):
    def run(prompt, top, password="correct horse battery", dsn="host=db user=me pw=horse"):
        def build(question):
            return f"{prompt} {question}"

        def answer(question):
            return build(question)[:top] if password and dsn else ""

        return eb.run({"question": ["a", "b"]}, answer, name=f"top {top}")

    old, new = run("Be brief.\nUse plain words.", 3), run("Be thorough.\nUse plain words.", 5)
    lines = eb.compare(old, new).diff.splitlines()
    assert {"-Be brief.", "+Be thorough.", "Changed from top 3 to top 5: prompt; top"} <= set(lines)
    assert "horse" not in old.variants["source"][0]
    assert eb.compare(old, run("Be brief.\nUse plain words.", 3)).diff == ""
    sent = eb.read_parquet(old.to_parquet(tmp_path / "old.parquet"))
    assert "Be brief" not in sent.variants["source"][0]
    assert eb.compare(sent, new).diff.endswith("its code, or a value that it names")
