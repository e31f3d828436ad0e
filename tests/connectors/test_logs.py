import json
import shutil
import zipfile
from pathlib import Path

import pytest

import evalbench as eb
from evalbench.core.messages import Reasoning
from evalbench.errors import DataError
from tests.support.suites import evalbench

LOGS = Path(__file__).parents[1] / "fixtures/logs"
[HARNESS] = LOGS.glob("harness/results_*")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def document(name):
    return json.loads((LOGS / name).read_text("utf-8"))


def saved(content, name="log.json"):
    Path(name).write_text(json.dumps(content))
    return name


def means(exp):
    return {(row.variant, row.score): row.mean for row in exp.summary().itertuples()}


def test_inspect_epochs_scores_and_usage():
    exp = eb.import_run(LOGS / "inspect.eval")
    # As in the log's header.
    assert exp.summary()[["score", "mean"]].values.tolist() == [["match", 0.875], ["words", 2.75], ["polite", 0.9375]]
    assert (exp.name, exp.notes, exp.df["repeat"].tolist()) == ("capitals (mockllm/model)", [], [0, 1] * 4)
    assert exp.cases().iloc[1].tolist() == [2, "What is the capital of Peru? ", "Lima", "America"]
    assert exp.df.loc[0, ["output", "match", "words.reason"]].tolist() == ["It is Paris", True, "Counted."]
    usage = exp.usage()[["role", "calls", "input_tokens", "output_tokens"]]
    assert usage.values.tolist() == [["task", 8, 200, 24], ["scorer", 8, 200, 24]]


def test_inspect_conversations_and_errors():
    exp = eb.import_run(LOGS / "inspect-agent.json")
    spans = exp.spans[exp.spans["case"] == exp.df["case"][1]]
    assert spans["kind"].tolist() == ["model", "tool", "model"]
    assert [message.role for message in spans["input"].iloc[2]] == ["system", "user", "assistant", "tool"]
    [call] = exp.df["tool_calls"][1]
    assert (call["name"], call["arguments"], call["result"]) == ("atlas", {"country": "Peru"}, "Lima")
    assert exp.df.loc[3, ["status", "error"]].tolist() == ["failed", "ValueError('The model crashed.')"]
    assert exp.df.query("status == 'ok'")["match"].mean() == 2 / 3


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("inspect-agent.json", "66.7% on match, and not 50.0%"),
        ("inspect-best-of-2.eval", "100.0% on match, and not 83"),
    ],
)
def test_a_total_that_is_not_the_mean_is_given_too(name, figures):
    assert f"Inspect gives mockllm/model {figures}" in repr(eb.import_run(LOGS / name))


def test_inspect_attachments_media_and_reasoning():
    Path("private.png").write_text("private")
    log = document("inspect-agent.json")
    sample = log["samples"][0]
    sample["attachments"] = {"a": "A long text \ud800", "b": f"data:image/png;base64,{PIXEL}"}
    content = [
        {"type": "text", "text": "attachment://a"},
        {"type": "image", "image": "attachment://b"},
        {"type": "image", "image": "private.png"},
    ]
    sample["input"] = [{"id": "random", "role": "user", "content": content}]
    [event] = [event for event in sample["events"] if event["event"] == "model"]
    event |= {"input": sample["input"], "input_refs": None}
    event["output"]["choices"][0]["message"]["content"] = [{"type": "reasoning", "reasoning": "Hm."}]
    exp = eb.import_run(saved(log)).save()
    [turn] = exp.cases()["input"][0]
    assert (turn["content"][0], turn["content"][1].mime_type) == ("A long text \ud800[image]", "image/png")
    assert exp.spans["input"][0][0].only(eb.Media) == turn["content"][1:]
    assert exp.spans["output"][0].parts == (Reasoning("Hm."),)


def test_inspect_values_of_every_kind():
    log = document("inspect-agent.json")
    values = [("yes", "terse", float("nan")), ("0.25", "warm", 3), ("N", "warm", None)]
    for sample, (grade, tone, length) in zip(log["samples"], values, strict=False):
        sample["scores"] = {"match": {"value": grade}, "more": {"value": {"match": tone, "length": length}}}
    log["samples"][3]["scores"] = {"match": {"value": "C"}}  # The second scorer raised.
    table = eb.import_run(saved(log)).save().df
    assert table["match"].tolist() == [1, 0.25, 0, 1]
    assert table["more.match"].tolist()[:3] == ["terse", "warm", "warm"]
    assert table["length"].isna().tolist() == [True, False, True, True]
    assert table["length.error"].notna().tolist() == [False, False, False, True]


def test_an_unfinished_inspect_run_says_so():
    log = document("inspect-agent.json")
    log["eval"]["revision"] = {"type": "git", "origin": "", "commit": "b30f51c", "dirty": True}
    with zipfile.ZipFile("log.eval", "w") as archive:
        archive.writestr("_journal/start.json", json.dumps({name: log[name] for name in ("version", "eval", "plan")}))
        for sample in reversed(log["samples"]):
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    exp = eb.import_run("log.eval")
    assert (exp.commit, exp.df["id"].tolist()) == ("b30f51c-dirty", [1, 2, 3, 4])
    assert exp.summary().loc[0, ["mean", "mean_at_best"]].tolist() == [0.5, 0.75]
    assert ("did not finish" in repr(exp), "resume" in repr(exp)) == (True, False)
    assert evalbench("compare", "log.eval", "log.eval").code == 1


def test_the_error_that_ended_an_inspect_run_is_a_failure():
    log = document("inspect-agent.json")
    log |= {"status": "error", "error": log["samples"][3]["error"], "samples": log["samples"][2:]}
    exp = eb.import_run(saved(log))
    assert exp.df["status"].tolist() == ["ok", "failed"]
    assert "The log has 2 of 4 samples." in exp.notes[0]


def test_samples_that_inspect_only_numbered_are_paired_by_their_inputs():
    log = document("inspect-agent.json")
    before = eb.import_run(saved(log))
    for sample in log["samples"]:
        sample["id"] = 5 - sample["id"]
    comparison = eb.compare(before, eb.import_run(saved(log)))
    assert (comparison.notes, len(comparison.regressions())) == ([], 0)


def test_an_inspect_log_that_lists_no_ids_keeps_those_of_its_samples():
    log = document("inspect-agent.json") | {"status": "cancelled"}
    del log["eval"]["dataset"]["sample_ids"]
    log["samples"] = [sample | {"id": name} for sample, name in zip(log["samples"], ["fr", "pe"], strict=False)]
    exp = eb.import_run(saved(log))
    assert exp.df["case"].tolist() == ["fr", "pe"]
    assert "The log has 2 of 4 samples." in exp.notes[0]


def test_a_cancelled_run_passes_no_gate_and_its_page_says_so():
    log = document("inspect-agent.json")
    whole = eb.import_run(saved(log))
    part = eb.import_run(saved(log | {"status": "cancelled", "samples": log["samples"][:3]}))
    for exp, options in ((part, {}), (part, {"baseline": whole}), (whole, {"baseline": part})):
        with pytest.raises(AssertionError, match="did not finish"):
            exp.gate(match=0.1, **options)
    assert "passed" in repr(part.gate(match=0.1, allow_gaps=True))
    for result in (part, eb.compare(whole, part)):
        assert "did not finish" in result.to_html("page.html", title="Good?").read_text("utf-8").split("</main>")[0]


def test_a_harness_file_that_is_cut_short_is_refused():
    [samples] = shutil.copytree(HARNESS.parent, Path("model")).glob("samples_capitals_choice*")
    samples.write_bytes(samples.read_bytes().splitlines()[0])
    with pytest.raises(DataError, match="cut short: it has 1 of 4 samples"):
        eb.import_run(samples)


@pytest.mark.parametrize("has_repeat_ids", [True, False])
def test_promptfoo_means_are_its_own(has_repeat_ids):
    results = document("promptfoo.json")
    for result in () if has_repeat_ids else results["results"]["results"]:
        del result["repeatGroupId"]
    exp = eb.import_run(saved(results))
    assert (len(exp.cases()), exp.df["repeat"].max()) == (3, 1)
    for prompt in results["results"]["prompts"]:
        variant, totals = f"{prompt['label']}, {prompt['provider']}", prompt["metrics"]
        rows = exp.df.query("variant == @variant")
        assert means(exp)[variant, "pass"] == pytest.approx(totals["testPassCount"] / 6)
        assert means(exp)[variant, "score"] == pytest.approx(totals["score"] / 6)
        assert rows["right"].sum() == totals["namedScores"]["right"]
        assert (rows["status"] == "failed").sum() == totals["testErrorCount"]
        assert rows["cost"].sum() == pytest.approx(totals["cost"])
        assert rows["input_tokens"].sum() == totals["tokenUsage"]["prompt"]


def test_promptfoo_keeps_its_grid_reasons_and_conversations():
    exp = eb.import_run(LOGS / "promptfoo.json")
    assert set(exp.effects()["axis"]) == {"prompt", "provider"}
    assert exp.df.loc[0, ["status", "pass.reason"]].tolist() == ["ok", 'Expected output to contain "Paris"']
    messages = exp.spans.query("variant == 'chat, mock'")["input"].iloc[0]
    assert [(one.role, one.text) for one in messages] == [("system", "Answer briefly."), ("user", "France")]


def test_harness_means_are_its_own():
    totals = json.loads(HARNESS.read_text())["results"]
    exp = eb.import_run(HARNESS)
    assert dict(exp.summary()[["score", "mean"]].values) == {
        "acc": totals["capitals_choice"]["acc,none"],
        "acc_norm": totals["capitals_choice"]["acc_norm,none"],
        "exact_match,whole": totals["capitals_text"]["exact_match,whole"],
        "exact_match,number": totals["capitals_text"]["exact_match,number"],
    }
    assert exp.notes == ["f1 is left out, since its total is not a mean over the samples."]
    assert exp.df.loc[2, ["id", "output", "expected", "acc"]].tolist() == ["capitals_choice/2", "Kyoto", "Tokyo", False]
    assert exp.df.loc[4, ["output", "exact_match,number.reason"]].tolist() == ["lol", "read as '[invalid]'"]
    assert eb.import_run(HARNESS.parent) == exp


def test_harness_samples_take_what_they_can_from_the_results_beside_them():
    [samples] = shutil.copytree(HARNESS.parent, Path("model")).glob("samples_capitals_choice*")
    results = json.loads(HARNESS.read_text())
    results["higher_is_better"]["capitals_choice"]["acc"] = False
    results["results"]["capitals_choice"]["acc_norm,none"] = 2.1  # As perplexity's total is no mean.
    saved(results, f"model/{HARNESS.name}")
    scores = eb.import_run(samples)._analysis.numeric_scores
    assert {name: score.higher_is_better for name, score in scores.items()} == {"acc": False}
    Path("model", HARNESS.name).unlink()
    alone = eb.import_run(samples)
    assert (alone.name, "With no results" in alone.notes[0]) == ("capitals_choice (model)", True)


@pytest.mark.parametrize(
    "path", [LOGS / "inspect.eval", LOGS / "promptfoo.json", HARNESS], ids=lambda path: path.suffix
)
def test_an_import_is_an_experiment_like_any_other(path):
    exp = eb.import_run(path)
    assert means(eb.read_parquet(exp.to_parquet("copy.parquet"))) == means(exp)
    assert len(exp.diagnose().unexplained) + exp.diagnose().df["failures"].sum() > 0
    before = means(exp)
    exp.score(long=lambda output: len(output) > 5)
    assert means(eb.import_run(path).save()).items() > before.items()
    assert len(eb.history()) == 1


def test_the_command_line_takes_logs():
    log = document("inspect-agent.json")
    del log["results"]
    for name, model, grade in [("before.json", "big", "C"), ("after.json", "small", "I")]:
        samples = [log["samples"][0] | {"id": n, "scores": {"match": {"value": grade}}} for n in range(8)]
        saved(log | {"eval": log["eval"] | {"model": model, "eval_id": model}, "samples": samples}, name)
    result = evalbench("compare", "before.json", "after.json")
    assert (result.code, "capitals (small) is worse than capitals (big)" in result.text) == (1, True)
    assert evalbench("report", "after.json").code == 0
    assert "What is the capital of France?" in Path("after.html").read_text("utf-8")


def test_what_cannot_be_read_gets_a_message():
    inspect, promptfoo = document("inspect-agent.json"), document("promptfoo.json")
    Path("cut.eval").write_bytes((LOGS / "inspect.eval").read_bytes()[:5000])
    Path("cut.json").write_text('{"version": 2, "eval": {')
    [samples] = shutil.copytree(HARNESS.parent, Path("new")).glob("samples_capitals_text*")
    saved(json.loads(HARNESS.read_text()) | {"lm_eval_version": "1.0.0"}, f"new/{HARNESS.name}")
    for path, message in [
        (saved(inspect | {"version": 3}, "a.json"), "Inspect has version 3, and evalbench reads version 2"),
        (saved({"results": promptfoo["results"] | {"version": 4}}, "b.json"), "promptfoo have version 4"),
        (samples, "version 1.0.0 of lm-evaluation-harness"),
        (saved(inspect | {"samples": None}, "c.json"), "has no samples"),
        (shutil.copy(HARNESS, "."), "Run with --log_samples"),
        (saved([{"question": "q"}], "d.json"), "none of Inspect's"),
        (saved({"question": "q"}, "e.jsonl"), "It lacks 'doc_id'"),
        ("cut.eval", "cut short"),
        ("cut.json", "damaged"),
        ("missing.eval", "no file"),
        (LOGS, "exactly one log"),
    ]:
        with pytest.raises(DataError, match=message):
            eb.import_run(path)
