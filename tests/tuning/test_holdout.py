import pandas as pd

from evalbench.data.cases import make_cases
from evalbench.tuning.holdout import split


def sides(rows, column="question", **options):
    return [side.column(column) for side in split(make_cases(pd.DataFrame(rows), **options), ["question"], 0.3)]


def test_a_case_keeps_its_side_when_rows_and_columns_are_added_and_labels_change():
    training, held_out = sides({"question": f"q{n}", "expected": n} for n in range(90))
    more = sides({"question": f"q{n}", "expected": -n, "note": n} for n in reversed(range(1000)))
    assert set(training) < set(more[0])
    assert set(held_out) < set(more[1])
    assert 260 < len(more[1]) < 340


def test_duplicates_up_to_case_and_spacing_share_a_side_whatever_their_ids():
    forms = ("İyi gün {}?", " iyi  GÜN\n{} ?", "İYİ　GÜN {}？")
    rows = [{"id": f"{n} {form}", "n": n, "question": form.format(n)} for n in range(60) for form in forms]
    for options in ({}, {"id_column": "id"}):
        training, held_out = sides(rows, "n", **options)
        assert held_out
        assert not set(training) & set(held_out)
        assert len(training) + len(held_out) == len(rows)


def test_clusters_stay_whole_and_a_duplicate_in_two_of_them_is_not_held_out():
    rows = [{"doc": n // 4, "question": f"q{n}" if n % 4 else "Who wrote it?"} for n in range(120)]
    for column in ("doc", "question"):
        training, held_out = sides(rows, column, cluster_by="doc")
        assert held_out
        assert not set(training) & set(held_out)
