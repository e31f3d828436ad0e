"""JSON, YAML, Parquet and Hugging Face datasets."""

import json
from pathlib import Path

import datasets
import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import DataError, UsageError

ROWS = [{"q": "007", "n": 1, "tags": ["a"]}, {"q": "b", "n": None, "tags": []}]


def load_text(name, text, **options):
    Path(name).write_text(text, "utf-8")
    return eb.load(name, **options).to_dict("records")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(ROWS)),
        ("a.json", "\ufeff" + json.dumps({"version": 2, "cases": ROWS})),
        ("a.json", "\n".join(map(json.dumps, ROWS))),
        ("a.JSONL", "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("a.jsonl", json.dumps(ROWS)),
        ("a.yaml", "- {q: 007, n: 1, tags: [a]}\n- {q: b, tags: []}\n"),
        ("a.yml", "q: '007'\nn: 1\ntags: [a]\n---\nq: b\nn:\ntags: []\n"),
    ],
)
def test_every_layout_keeps_the_types(name, text):
    rows = load_text(name, text)
    assert rows == ROWS
    assert type(rows[0]["n"]) is int


def test_json_lines_may_hold_one_row():
    assert load_text("a.jsonl", json.dumps({"q": "a", "steps": ROWS})) == [{"q": "a", "steps": ROWS}]


def test_a_dotted_field_leads_to_the_rows():
    assert load_text("a.json", json.dumps({"results": {"results": ROWS}}), field="results.results") == ROWS
    assert load_text("a.json", json.dumps({"v1.2": ROWS}), field="v1.2") == ROWS
    with pytest.raises(DataError, match="no key 'reslts'.*Did you mean 'results'"):
        load_text("a.json", json.dumps({"results": {"results": ROWS}}), field="results.reslts")


def test_rows_in_nested_lists_keep_the_values_around_them():
    paragraphs = [
        {
            "id": "p",
            "context": "In Peru.",
            "qas": [{"id": "1", "answers": [{"text": "Lima"}]}, {"id": "2", "answers": []}],
        },
        {"id": "q", "context": "Unused.", "qas": []},
    ]
    text = json.dumps({"version": "1.1", "data": [{"title": "Lima", "paragraphs": paragraphs}]})
    with pytest.raises(DataError, match="field=.*'data.paragraphs.qas'"):
        load_text("a.json", text)
    around = {"title": "Lima", "id_2": "p", "context": "In Peru."}
    assert load_text("a.json", text, field="data.paragraphs.qas") == [around | row for row in paragraphs[0]["qas"]]
    with pytest.raises(DataError, match="must lead to lists of cases"):
        load_text("a.json", text, field="data.title")


def test_yaml_does_not_rewrite_answers():
    [row] = load_text("a.yaml", "- {country: NO, version: 1.10, time: 12:30, day: 2026-01-02, ok: true, x: 0.5}")
    assert row == {"country": "NO", "version": "1.10", "time": "12:30", "day": "2026-01-02", "ok": True, "x": 0.5}


def test_a_line_separator_inside_a_json_string_does_not_split_the_line():
    assert load_text("a.jsonl", '{"q": "a\u2028b"}\n') == [{"q": "a\u2028b"}]


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"q": 1}\n{"q": 2,}\n', "line 2.*no comma after"),
        ("a.jsonl", '{"q": 1}\n{"q": ', "line 2, at its end"),
        ("a.json", "// cases\n[]", "no comments"),
        ("a.json", '[{"q": 1, "q": 2}]', "'q' appears twice"),
        ("a.json", '["a", "b"]', "item 1 is 'a'"),
        ("a.json", '{"train": [{"q": 1}], "test": [{"q": 2}]}', "field=.*'train', 'test'"),
        ("a.json", '{"q": "hi", "messages": [{"role": "user"}]}', "If it is one case"),
        ("a.json", '{"id": "e", "results": {"results": [{"q": 1}]}}', "field=.*'results.results'"),
        ("a.json", '{"q1": "a", "q2": "b"}', "one object, not a list"),
        *(
            ("a.json", pd.DataFrame(ROWS).to_json(orient=orient), "orient='records'")
            for orient in ("columns", "index", "split")
        ),
        ("a.json", "[" * 100_000, "line 1"),
        ("a.yaml", "- q: 1\n\tn: 2\n", "line 2.*tabs"),
        ("a.yaml", "- q: 1\n  q: 2\n", "line 2.*'q' appears twice"),
        ("a.yaml", BOMB, "aliases"),
        ("a.parquet", "text", "not a readable Parquet"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_cause(name, text, message):
    with pytest.raises(DataError, match=message):
        load_text(name, text)


def test_a_missing_file_suggests_a_near_one():
    Path("questions.csv").write_text("q\n1\n")
    with pytest.raises(DataError, match="Did you mean 'questions.csv'"):
        eb.load("question.csv")


def test_an_option_for_another_format_is_refused():
    with pytest.raises(UsageError, match="sheet= does not apply to a .json file"):
        load_text("a.json", "[]", sheet=1)


def test_parquet_gives_lists_and_whole_numbers():
    pd.DataFrame(ROWS, dtype=object, index=[5, 9]).to_parquet("a.parquet")
    assert eb.load("a.parquet").to_dict("records") == ROWS


def test_other_tools_documents_load_with_every_value_intact(public_data):
    for file in public_data.glob("user_files/*/*.jsonl"):
        assert eb.load(file).to_dict("records") == [json.loads(line) for line in file.read_bytes().splitlines()]
    colours = public_data / "user_files/promptflow/colors.parquet"
    assert eb.load(colours).to_dict("records") == pd.read_parquet(colours).to_dict("records")


def test_datasets_in_memory_and_on_disk():
    dataset = datasets.Dataset.from_list(ROWS)
    splits = datasets.DatasetDict(train=dataset.select([1]), test=dataset)
    splits.save_to_disk("saved")
    assert eb.load(dataset.with_format("numpy")).to_dict("records") == ROWS
    assert eb.load(dataset.to_iterable_dataset(), limit=1).to_dict("records") == ROWS[:1]
    assert eb.load("saved", split="test").to_dict("records") == ROWS
    with pytest.raises(DataError, match="'train', 'test'.*split="):
        eb.load(splits)


def test_class_labels_arrive_as_names():
    features = datasets.Features(label=datasets.ClassLabel(names=["bad", "good"]))
    dataset = datasets.Dataset.from_dict({"label": [1, 0, -1]}, features)
    assert eb.load(dataset)["label"].fillna("gap").tolist() == ["good", "bad", "gap"]


def test_a_hub_name_is_streamed_with_its_config_and_split(monkeypatch):
    """The real loader reads a folder laid out like a hub repository, since tests cannot reach the hub."""
    Path("repo").mkdir()
    Path("repo/hard.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    Path("repo/README.md").write_text(
        "---\nconfigs:\n- config_name: hard\n  data_files:\n  - split: test\n    path: hard.jsonl\n---\n"
    )
    real, asked = datasets.load_dataset, []

    def from_folder(name, *args, **options):
        asked.append((name, options["streaming"]))
        return real("repo", *args, cache_dir="cache", **options)

    monkeypatch.setattr(datasets, "load_dataset", from_folder)
    assert eb.load("acme/quiz", config="hard", split="test", limit=1).to_dict("records") == ROWS[:1]
    assert asked == [("acme/quiz", True)]
