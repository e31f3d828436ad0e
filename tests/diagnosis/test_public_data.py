import pytest

import evalbench as eb
from tests.support.cases import bbh
from tests.support.diagnoses import found

STYLES = [eb.recorded("direct"), eb.recorded("cot")]


def own_function(output, expected):
    return output.rpartition("the answer is ")[2].strip().removesuffix(".") == expected


def with_reasons(output, expected):
    return eb.Score(own_function(output, expected), "compared the end")


@pytest.mark.parametrize("scorer", [eb.scorers.exact(extract=r"the answer is (.*?)\.?$"), own_function, with_reasons])
@pytest.mark.parametrize(("task", "missing", "of"), [("word_sorting", 146, 149), ("dyck_languages", 51, 108)])
def test_chains_of_thought_that_never_reach_an_answer(public_data, task, missing, of, scorer):
    data = bbh(public_data, task).drop(columns="direct")
    diagnosis = eb.run(data, eb.recorded("cot"), scorer, expected="target").diagnose()
    first = diagnosis.df.iloc[0]
    assert first[["kind", "failures", "of"]].tolist() == ["no_answer", missing, of]
    assert "mid-sentence" in first["finding"]
    assert "max_tokens" in first["next_step"]
    assert not diagnosis.trials(0)["output"].str.contains("the answer is").any()


def test_word_sorting_regresses_for_want_of_an_answer(public_data):
    exp = eb.run(bbh(public_data, "word_sorting"), STYLES, own_function, expected="target")
    assert found(exp)[0] == ["no_answer", 146, 149]
    assert found(exp.compare())[0] == ["no_answer", 43, 44]


@pytest.mark.parametrize(
    ("task", "variant", "thirds"),
    [
        ("word_sorting", "direct", "84%.*48%.*18%"),
        ("word_sorting", "cot", "93%.*26%.* 0%"),
        ("object_counting", "direct", "71%.*36%.*27%"),
    ],
)
def test_longer_inputs_fail_more(public_data, task, variant, thirds):
    df = eb.run(bbh(public_data, task), STYLES, own_function, expected="target").diagnose().df
    assert df.query("kind == 'length' and variant == @variant")["finding"].str.contains(thirds).tolist() == [True]


def test_a_model_that_leans_to_no(public_data):
    df = eb.run(bbh(public_data, "sports_understanding"), STYLES, own_function, expected="target").diagnose().df
    assert "answer is “yes” fail more often: 46% of 115 pass, against 96%" in df["finding"][0]


def same_end(output, expected):
    return output.split()[-1].replace(",", "") == expected.split()[-1].replace(",", "")


@pytest.mark.parametrize(
    ("scorer", "size", "rows"),
    [(same_end, 1319, [97, 354, 454, 845, 965, 1044, 1119]), (eb.scorers.number(), 120, [97])],
)
def test_gsm8k_labels_that_all_four_models_dispute(public_data, scorer, size, rows):
    data = eb.load(public_data / "gsm8k/example_model_solutions.jsonl")[:size]
    models = list(data.columns[2:])
    data = data.assign(**{model: data[model].str["solution"] for model in models})
    diagnosis = eb.run(data, list(map(eb.recorded, models)), scorer, expected="ground_truth").diagnose()
    [i] = diagnosis.df.query("kind == 'suspect_label'").index
    assert sorted(set(diagnosis.trials(i).index // 4)) == rows


@pytest.mark.parametrize("cluster_by", [None, "task_id"])
def test_tau_bench_fails_on_bookings(public_data, cluster_by):
    data = eb.load(public_data / "tau_bench/gpt-4o-airline.json")
    df = eb.run(data, eb.recorded("traj"), lambda reward: reward, cluster_by=cluster_by).diagnose().df
    assert df["finding"].str.contains("call book_reservation fail more often: 4% of 24 pass, against 47%").sum() == 1
    assert set(df["kind"]) == {"tool"}  # Not that reward is 0, nor that the agent politely declines.
