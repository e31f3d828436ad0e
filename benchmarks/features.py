"""The processor time of each public feature, on a small and a large input.

    ./dev python -m benchmarks.features [ROW...]

A ROW is a name or a pattern, such as `display` or `'scorer *'`. `ROUNDS=3` gives medians of three fresh processes.
The scorers' rows need `EVALBENCH_PUBLIC_DATA`. Child processes count, and the loopback model does not.
Left out is what needs a real model or another service, such as `semantic` and `to_langsmith`.
"""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from io import StringIO
from pathlib import Path
from random import Random
from statistics import median
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import psutil
from IPython.core.formatters import DisplayFormatter

import evalbench as eb
from benchmarks.scale import LAST_RELEASE, ROOT, last_release
from benchmarks.server import serving

PUBLIC = os.environ.get("EVALBENCH_PUBLIC_DATA")
SMALL = 100
WORDS = ["".join(Random(seed).choices(ascii_lowercase, k=2 + seed % 7)) for seed in range(2000)]


def sentence(random: Random, words: int) -> str:
    return " ".join(random.choices(WORDS, k=words)).capitalize()


def answering(variant: int, is_priced: bool = False) -> Callable[[str], str]:
    """Each variant gets between 60% and 80% right. A later one is dearer."""

    def answer(question: str) -> str:
        random = Random(f"{variant} {question}")
        is_right = random.random() < 0.6 + variant * 7 % 30 / 150
        if is_priced:
            eb.agents.log_usage(100, 10, cost=0.001 * (variant + 1))
            eb.log_output("confidence", random.betavariate(4 if is_right else 2, 2))
        return str(len(question) + (0 if is_right else random.randint(1, 9)))

    return answer


class Inputs:
    """What the rows work on. A method gives a new object each time, so that no row gains from an earlier one."""

    def __init__(self, size: int, is_warm_up: bool = False) -> None:
        self.size = size
        self._random = Random(size + is_warm_up)
        self._is_warm_up = is_warm_up
        self._ids: dict[str, str] = {}

    def cases(self) -> pd.DataFrame:
        questions = [f"{sentence(self._random, self._random.randint(5, 25))}, {n}?" for n in range(self.size)]
        rows = [(one, f"topic {n % 10}", str(len(one)), n % 3 > 0) for n, one in enumerate(questions)]
        return pd.DataFrame(rows, columns=["question", "topic", "expected", "is_easy"])

    def file(self, suffix: str) -> Path:
        path = Path(f"cases-{self.size}.{suffix}")
        cases = self.cases()
        writers = {"csv": cases.to_csv, "xlsx": cases.to_excel, "parquet": cases.to_parquet}
        writers["jsonl"] = partial(cases.to_json, orient="records", lines=True)
        writers[suffix](path, index=False)
        return path

    def experiment(self, name: str, variants: int, *scorers: Any, is_priced: bool = False) -> Any:
        if name not in self._ids:
            tasks = {f"v{at}": answering(at, is_priced) for at in range(variants)}
            self._ids[name] = eb.run(self.cases(), tasks, [eb.scorers.exact(), *scorers], progress=False).id
        return eb.load_experiment(self._ids[name])

    def pair(self) -> Any:
        return self.experiment("pair", 2)

    def wide(self) -> Any:
        return self.experiment("wide", 30)

    def priced(self) -> Any:
        return self.experiment("priced", 12, is_priced=True)

    def judged(self) -> Any:
        """The score `exact` stands for people's labels."""
        judge = eb.scorer(lambda output, expected: abs(int(output) - int(expected)) < 3, name="judge")
        return self.experiment("judged", 2, judge, eb.metrics.f1())

    def labelled(self) -> Any:
        experiment = self.judged()
        rows = experiment.compare().to_label(60, "judge")
        experiment.add_labels(rows.assign(label=rows["exact"]))
        return experiment

    def exported(self) -> Path:
        return self.pair().to_parquet(f"pair-{self.size}.parquet")

    def history(self) -> str:
        cases = self.cases()
        name = f"history {len(eb.history())}"
        for run in range(10):
            eb.run(cases, {"app": answering(run // 5 * 4)}, [eb.scorers.exact()], name=name, progress=False)
        return name

    def log(self) -> Path:
        """One of lm-evaluation-harness, made longer."""
        with next(ROOT.glob("tests/fixtures/logs/harness/samples_*text*")).open() as lines:
            sample = json.loads(next(lines))
        path = Path(f"log-{self.size}.jsonl")
        docs = enumerate(self.cases().to_dict("records"))
        path.write_text("".join(json.dumps(sample | {"doc_id": at, "doc": doc}) + "\n" for at, doc in docs))
        return path

    def documents(self) -> tuple[str, int]:
        folder = Path(f"documents-{self.size}")
        folder.mkdir(exist_ok=True)
        for at in range(self.size // 5):
            (folder / f"{at}.md").write_text(" ".join(f"{sentence(self._random, 12)}." for _ in range(60)))
        return str(folder), self.size

    def code(self, template: str, name: str = "test_it.py") -> str:
        Path(name).write_text(template.format(cases=self.file("csv")))
        return name

    def suite(self) -> str:
        folder = Path(f"suite-{self.size}")
        (folder / "tests").mkdir(parents=True, exist_ok=True)
        (folder / "agent.py").write_text("def answer(query):\n    return query")
        (folder / "config.yaml").write_text("adapter: python\nendpoint: agent.py:answer")
        for at, question in enumerate(self.cases()["question"]):
            test = {"name": str(at), "input": {"query": question}, "expected": {"output": {"contains": [str(at)]}}}
            (folder / f"tests/{at}.yaml").write_text(json.dumps(test | {"thresholds": {"min_score": 80}}))
        return str(folder)

    def public(self, name: str) -> pd.DataFrame:
        """Real chain-of-thought outputs. The warm-up, the small input and the large one share none."""
        if name == "gsm8k":
            lines = eb.load(f"{PUBLIC}/gsm8k/example_model_solutions.jsonl").to_dict("records")
            rows = [(one["question"], one["175b_finetuning"]["solution"], one["ground_truth"]) for one in lines]
            rows = [(question, output, solution.split()[-1]) for question, output, solution in rows]
        else:
            samples = [
                one for file in sorted(Path(PUBLIC).glob(name)) for one in json.loads(file.read_bytes())["outputs"]
            ]
            rows = [(one["input"], one["prediction"], one["target"]) for one in samples]
        Random(0).shuffle(rows)
        part = rows[:10] if self._is_warm_up else rows[10:30] if self.size == SMALL else rows[30:]
        return pd.DataFrame(part, columns=["question", "output", "expected"])


def trivial(question: str) -> str:
    return str(len(question))


def agent(question: str) -> dict[str, str]:
    for word in question.split()[:3]:
        eb.agents.log_tool_call("search", {"query": word}, question)
    return {"answer": question}


def expect(cases: pd.DataFrame) -> None:
    for question in cases["question"]:
        eb.expect(question).to_be_relative_close_to(f"{question}!")


def model(kind: str) -> Any:
    return eb.Model(f"openai/{kind}-0-9999", base_url=os.environ["BENCHMARK_URL"] + "/v1")


def prompt() -> Any:
    return eb.Prompt("Answer this: {{ question }}", model=model("echo"))


def judge() -> Any:
    return eb.scorers.correctness(model=model("json"))


def show(value: Any) -> None:
    """As a notebook does with the last line of a cell."""
    bundle, _ = DisplayFormatter().format(value)
    assert "text/html" in bundle or "image/svg+xml" in bundle


def run(cases: Any, task: Any, scorer: Any = None, **options: Any) -> Any:
    experiment = eb.run(cases, task, [scorer or eb.scorers.exact()], **options)
    assert not experiment.summary()["errors"].any()
    return experiment


def command(program: str, *arguments: object) -> None:
    subprocess.run([Path(sys.executable).with_name(program), *map(str, arguments)], check=True, capture_output=True)


def explore(experiment: Any, search: str) -> None:
    table = experiment.explore()
    page = {"id": 1, "query": table.query | {"search": search}, "offset": 0, "limit": 10, "picked": []}
    table._answer(table, page, [])


def label(subject: Any) -> None:
    panel = eb.label(subject, name=f"labels {time.time_ns()}", n=20)
    for at in range(10):
        panel._act({"index": at, "place": at + 1, "change": {"label": "pass"}})


def review(cases: pd.DataFrame) -> None:
    panel = eb.review(cases)
    for at in range(10):
        panel._act({"index": at, "change": {"decision": "keep"}})


def playground(cases: pd.DataFrame) -> None:
    panel = eb.playground(cases, prompt(), [eb.scorers.exact()], name=f"playground {time.time_ns()}")
    panel._act({"action": "sample", "texts": panel._controls.editor["texts"]})
    while panel._controls.status["isRunning"]:
        time.sleep(0.05)
    assert (panel.experiment.df["status"] == "ok").sum() == 20


EVAL_FILE = """import evalbench as eb
eb.run("{cases}", lambda question: len(question), [eb.scorers.exact()]).gate(exact=0.9)
"""
TEST_FILE = """import pytest, evalbench as eb
@pytest.mark.evalbench(cases="{cases}", scorers=[eb.scorers.exact()])
def test_length(question):
    return len(question)
"""
PLAIN_TEST_FILE = """import pytest, pandas as pd
@pytest.mark.parametrize("question", pd.read_csv("{cases}")["question"])
def test_length(question):
    assert len(question)
"""


@dataclass
class Row:
    """`given` makes the input, and only `work` is timed. `beside` names a row or a commit to compare it with."""

    cases: int
    given: Callable[[Inputs], Any]
    work: Callable[[Any], object]
    beside: str | None = None


def scorer_rows(data: str, pattern: str, *names: str, **columns: str) -> dict[str, Row]:
    def given(inputs: Inputs) -> pd.DataFrame:
        return inputs.public(pattern).assign(**columns)

    def work(name: str, cases: pd.DataFrame) -> None:
        options = {"regex": {"pattern": r"answer is \w+"}, "length": {"max": 500}}.get(name, {})
        run(cases, eb.recorded("output"), getattr(eb.scorers, name)(**options))

    rows = {f"scorer {name}, {data}": Row(0, given, partial(work, name), f"scorer exact, {data}") for name in names}
    return {f"scorer exact, {data}": Row(0, given, partial(work, "exact")), **rows} if PUBLIC else {}


def file_rows(suffix: str, read: Callable[[Path], object]) -> dict[str, Row]:
    given = partial(Inputs.file, suffix=suffix)
    return {
        f"pandas {suffix}": Row(20_000, given, read),
        f"load {suffix}": Row(20_000, given, eb.load, f"pandas {suffix}"),
    }


ANY_TEXT = ("contains", "contains_all", "regex", "levenshtein", "edit_distance", "token_f1", "no_pii", "length")
ROWS = {
    **scorer_rows("BBH", "bbh/cot/*.json", *ANY_TEXT),
    **scorer_rows("BBH counting", "bbh/cot/object_counting.json", "number", "math"),
    **scorer_rows("BBH choices", "bbh_choices/*.json", "multiple_choice"),
    # Most of these state no number or option, which takes the most reading. No long prompt adds to exact's time.
    **scorer_rows("BBH as numbers", "bbh/cot/*.json", "number", question="?", expected="4"),
    **scorer_rows("BBH as options", "bbh/cot/*.json", "multiple_choice", question="?", expected="(A)"),
    **scorer_rows("GSM8K", "gsm8k", "number", "token_f1", "contains"),
    **file_rows("csv", pd.read_csv),
    **file_rows("xlsx", partial(pd.read_excel, engine="calamine")),
    **file_rows("jsonl", partial(pd.read_json, lines=True)),
    **file_rows("parquet", pd.read_parquet),
    "run": Row(10_000, Inputs.cases, partial(run, task=trivial), LAST_RELEASE),
    "start": Row(10_000, Inputs.cases, lambda cases: eb.start(cases, trivial, eb.scorers.exact()).wait(), "run"),
    "run, prompt": Row(1000, Inputs.cases, lambda cases: run(cases, prompt())),
    "run, judge": Row(1000, Inputs.cases, lambda cases: run(cases, trivial, judge())),
    "run, agent": Row(2000, Inputs.cases, lambda cases: run(cases, agent, eb.scorers.tools_called(["search"]))),
    "run, JSON": Row(2000, Inputs.cases, lambda cases: run(cases, agent, eb.scorers.json_schema({"type": "object"}))),
    "run, cascade": Row(1000, Inputs.cases, lambda cases: run(cases, eb.cascade([trivial, answering(0)], trivial))),
    "run, stop_early": Row(2000, Inputs.cases, partial(run, task={"a": trivial, "b": trivial}, stop_early=True)),
    "expect": Row(2000, Inputs.cases, expect),
    "dry_run": Row(20_000, Inputs.cases, lambda cases: repr(eb.dry_run(cases, prompt(), [judge()]))),
    "display": Row(20_000, Inputs.pair, show, LAST_RELEASE),
    "display, 30 variants": Row(2000, Inputs.wide, show, LAST_RELEASE),
    "display, 12 priced variants": Row(2000, Inputs.priced, show),
    "display, comparison": Row(20_000, Inputs.pair, lambda exp: show(exp.compare())),
    "to_html": Row(2000, Inputs.pair, lambda exp: exp.to_html("report.html"), LAST_RELEASE),
    "to_html, 30 variants": Row(2000, Inputs.wide, lambda exp: exp.to_html("report.html"), LAST_RELEASE),
    "chart": Row(20_000, Inputs.pair, lambda exp: exp.chart()._repr_mimebundle_()),
    "load_experiment": Row(20_000, lambda inputs: inputs.pair().id, eb.load_experiment),
    "df": Row(20_000, Inputs.pair, lambda exp: exp.df),
    "spans": Row(2000, Inputs.priced, lambda exp: exp.spans),
    "summary": Row(20_000, Inputs.pair, lambda exp: (exp.summary(by="topic"), exp.usage())),
    "compare": Row(20_000, lambda inputs: [inputs.pair(), inputs.pair()], lambda both: eb.compare(*both).df),
    "compare, macro F1": Row(5000, Inputs.judged, lambda exp: exp.compare().df),
    "regressions": Row(20_000, Inputs.pair, lambda exp: (exp.compare().regressions(), exp.compare().slices())),
    "rank": Row(2000, Inputs.wide, lambda exp: exp.rank()),
    "confusion": Row(20_000, Inputs.pair, lambda exp: show(exp.confusion())),
    "diagnose": Row(20_000, Inputs.pair, lambda exp: show(exp.diagnose())),
    "gate": Row(20_000, Inputs.pair, lambda exp: exp.gate(exact=0.3, baseline="v0", must_pass="exact")),
    "cheapest": Row(2000, Inputs.priced, lambda exp: show(exp.cheapest(0.02))),
    "cheapest, to_html": Row(2000, Inputs.priced, lambda exp: exp.cheapest(0.02).to_html("decision.html")),
    "to_label": Row(5000, Inputs.judged, lambda exp: exp.compare().to_label(60, "judge")),
    "calibrate": Row(5000, Inputs.judged, lambda exp: show(exp.calibrate("judge", "exact"))),
    "calibrate, comparison": Row(5000, Inputs.labelled, lambda exp: show(exp.compare().calibrate("judge"))),
    "align": Row(500, Inputs.pair, lambda exp: show(exp.align(judge(), "exact", max_trials=600))),
    "improve": Row(500, Inputs.cases, lambda cases: show(eb.improve(cases, prompt(), [eb.scorers.token_f1()]))),
    "pairwise": Row(500, Inputs.pair, lambda exp: show(exp.pairwise("v1", "v0", model=model("json")))),
    "generate": Row(500, Inputs.documents, lambda given: eb.generate(given[0], model=model("json"), n=given[1])),
    "expand": Row(500, Inputs.cases, lambda cases: eb.expand(cases, model=model("json"))),
    "trend": Row(2000, Inputs.history, lambda name: show(eb.trend(name))),
    "history": Row(2000, Inputs.history, eb.history),
    "import_run": Row(10_000, Inputs.log, lambda path: eb.import_run(path)),  # The last release lacks the name.
    "to_parquet": Row(20_000, Inputs.pair, lambda exp: exp.to_parquet("results.parquet")),
    "read_parquet": Row(20_000, Inputs.exported, eb.read_parquet),
    "to_excel, add_labels": Row(2000, Inputs.pair, lambda exp: exp.add_labels(exp.to_excel(f"{time.time_ns()}.xlsx"))),
    "widget explore": Row(20_000, Inputs.pair, partial(explore, search="")),
    "widget explore, search": Row(20_000, Inputs.pair, partial(explore, search="12")),
    "widget label": Row(5000, Inputs.judged, label),
    "widget label, comparison": Row(5000, lambda inputs: inputs.judged().compare(), label),
    "widget review": Row(2000, Inputs.cases, review),
    "widget playground": Row(2000, Inputs.cases, playground),
    "score": Row(5000, Inputs.pair, lambda exp: exp.score(short=lambda output: len(output) < 3)),
    "command run": Row(2000, lambda inputs: inputs.code(EVAL_FILE, "eval_it.py"), partial(command, "evalbench", "run")),
    "command run, YAML": Row(500, Inputs.suite, partial(command, "evalbench", "run")),
    "command compare": Row(2000, Inputs.exported, lambda path: command("evalbench", "compare", path, path)),
    "command report": Row(2000, Inputs.exported, partial(command, "evalbench", "report")),
    "command history": Row(2000, Inputs.history, partial(command, "evalbench", "history")),
    "pytest alone": Row(1000, partial(Inputs.code, template=PLAIN_TEST_FILE), partial(command, "pytest")),
    "pytest": Row(1000, partial(Inputs.code, template=TEST_FILE), partial(command, "pytest"), "pytest alone"),
}


def processor_seconds() -> float:
    ended = os.times()
    running = (child.cpu_times() for child in psutil.Process().children(recursive=True))
    return time.process_time() + ended.children_user + ended.children_system + sum(t.user + t.system for t in running)


def time_rows(names: list[str]) -> None:
    """Prints a line of JSON for each. A first, untimed use takes the imports, unless the work is another process."""
    warm_up = Inputs(SMALL, is_warm_up=True)
    by_size = {size: Inputs(size) for size in {SMALL, *(row.cases for row in ROWS.values())}}
    for name in names:
        row = ROWS[name]
        seconds = []
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            if not name.startswith(("command", "pytest")):
                row.work(row.given(warm_up))
            for size in (SMALL, row.cases):
                given = row.given(by_size[size])
                gc.collect()
                began = processor_seconds()
                row.work(given)
                seconds.append(processor_seconds() - began)
        print(json.dumps([name, *seconds, row.cases or len(given)]), flush=True)


def measure(names: list[str], source: Path, url: str) -> dict[str, list[float]]:
    """In a fresh process with an empty store."""
    with TemporaryDirectory() as folder:
        path = f"{source}{os.pathsep}{ROOT}"
        environment = os.environ | {"EVALBENCH_HOME": folder, "PYTHONPATH": path, "BENCHMARK_URL": url}
        output = subprocess.check_output(
            [sys.executable, "-m", "benchmarks.features", "--time", *names], cwd=folder, env=environment
        )
    return {name: figures for name, *figures in map(json.loads, output.splitlines())}


def main(patterns: list[str]) -> None:
    chosen = [name for name in ROWS if any(fnmatch(name, pattern) for pattern in patterns or ["*"])]
    if not chosen:
        sys.exit(f"No row matches. They are: {'; '.join(ROWS)}.")
    names = [name for name in ROWS if name in chosen or any(ROWS[one].beside == name for one in chosen)]
    older = [name for name in names if ROWS[name].beside == LAST_RELEASE]
    rounds = []
    with serving() as url, last_release() as old:
        for _ in range(int(os.environ.get("ROUNDS", "1"))):
            rounds.append((measure(names, ROOT, url), measure(older, old, url) if older else {}))
    print("| Work | Small, ms | Cases | Large, ms | Beside |\n|---|--:|--:|--:|---|")
    for name in names:
        small, large, cases = map(median, zip(*(now[name] for now, _ in rounds), strict=True))
        ratio = ""
        if beside := ROWS[name].beside:
            other = median((then[name] if beside == LAST_RELEASE else now[beside])[1] for now, then in rounds)
            ratio = f"{large / other:.2f} × {beside}"
        print(f"| {name} | {small * 1000:,.0f} | {cases:,.0f} | {large * 1000:,.0f} | {ratio} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        time_rows(sys.argv[2:])
    else:
        main(sys.argv[1:])
