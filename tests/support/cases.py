"""Small data and experiments that many tests share."""

import time
from unittest.mock import patch

import evalbench as eb

SMALL_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def questions(count):
    return [{"question": f"q{number}", "expected": f"q{number}"} for number in range(count)]


def wait_until(condition):
    """The limit only keeps a broken test from hanging."""
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.005)


def echo(question):
    return question


def bbh(public_data, task):
    """Recorded answers to one BIG-Bench Hard task: asked directly, and with chain of thought."""
    direct, cot = (eb.load(public_data / "bbh" / style / f"{task}.json") for style in ("direct", "cot"))
    return direct.rename(columns={"prediction": "direct"}).assign(cot=cot["prediction"])


def bbh_variants():
    def final_answer(cot):
        _, phrase, answer = cot.rpartition("the answer is ")
        return answer.strip().removesuffix(".") if phrase else None

    return {"direct": eb.recorded("direct"), "cot": final_answer}


def scored(*, options=None, scorer=None, columns=None, **variants):
    """An experiment in which each variant gets the given grades. An exception among them is raised by the task."""
    size = len(next(iter(variants.values())))
    data = [{"n": n} | {name: values[n] for name, values in (columns or {}).items()} for n in range(size)]

    def task(grades):
        def replay(n):
            if isinstance(grades[n], Exception):
                raise grades[n]
            return grades[n]

        return replay

    tasks = {name: task(grades) for name, grades in variants.items()}
    return eb.run(data, tasks, scorer or {"grade": lambda output: output}, progress=False, **options or {})


def run_at(commit, grades, name="help", columns=None, **options):
    """A run as if made at that commit. The cases are `c0`, `c1` and so on."""
    columns = {"id": [f"c{n}" for n in range(len(grades))]} | (columns or {})
    with patch("evalbench.engine.recorder.current_commit", return_value=commit):
        return scored(a=grades, columns=columns, options={"name": name, "id": "id"} | options)


def hidden_damage():
    """Overall 77% to 80%, while one category of ten falls from 77% to 27%."""
    before = [n % 30 < 23 for n in range(300)]
    after = [n < 8 if n < 30 else n % 30 < 25 + (n < 240) for n in range(300)]
    topics = ["billing" if n < 30 else f"topic {n // 30}" for n in range(300)]
    return scored(old=before, new=after, columns={"topic": topics})
