from functools import partial

import numpy as np
import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import echo, questions

DATA = [{"User Question": "hi", "topic": "greeting", "answer": "hello"}]


def output_of(task, data=DATA, expected="answer"):
    return eb.run(data, task, expected=expected).df["output"][0]


def test_names_match_whatever_their_case_and_spaces():
    assert output_of(lambda user_question, TOPIC, extra="!": user_question + TOPIC + extra) == "higreeting!"  # noqa: N803


def test_a_lone_parameter_takes_the_lone_input():
    assert output_of(str.upper, questions(1), "expected") == "Q0"


@pytest.mark.parametrize("task", [lambda row: row, lambda **columns: columns])
def test_a_task_that_takes_everything_does_not_get_the_answer(task):
    assert output_of(task) == {"User Question": "hi", "topic": "greeting"}


@pytest.mark.parametrize(
    "task",
    [
        lambda answer: 1,
        lambda expected: 1,
        lambda topic, answer=None: 1,
        eb.recorded("answer"),
        eb.Prompt("{{ answer }}", model="local"),
    ],
)
def test_asking_for_the_answer_is_an_error(task):
    with pytest.raises(UsageError, match="only scorers may see"):
        output_of(task)


def test_a_preset_argument_wins_over_a_column():
    assert output_of(partial(lambda user_question, topic: topic, topic="mine")) == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task_or_variants": lambda topik: 1}, "'topik'.*Did you mean 'topic'"),
        ({"task_or_variants": eb.Prompt("{{ topik }}", model="local")}, "Did you mean 'topic'"),
        ({"task_or_variants": eb.Prompt("About {topic}", model="local")}, "Write {{ topic }}"),
        ({"task_or_variants": "{{ topic }}"}, "use Prompt"),
        ({"scorers": [lambda outptu: 1]}, "Did you mean 'output'"),
        ({"scorers": [eb.scorers.exact()], "expected": "expected"}, "Name the column with expected="),
        ({"scorers": {"cost": len}}, "cannot be called 'cost'"),
        ({"expected": "anser"}, "Did you mean 'answer'"),
        ({"repeats": 0}, "repeats must be"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"data": [{"a b": 1, "A_B": 2}], "task_or_variants": lambda a_b: 1, "expected": None}, "could mean any"),
    ],
)
def test_mistakes_are_errors_before_any_call(arguments, message):
    calls = []
    with pytest.raises(UsageError, match=message):
        eb.run(**{"data": DATA, "task_or_variants": lambda topic: calls.append(1), "expected": "answer"} | arguments)
    assert calls == []
    assert eb.history().empty


def test_values_arrive_as_plain_python():
    data = pd.DataFrame({"n": [np.int64(1)], "gap": [np.nan], "tags": [np.array(["a"])]})
    assert output_of(lambda n, gap, tags: repr([n, gap, tags]), data, None) == "[1, None, ['a']]"


def test_tasks_and_scorers_change_only_their_own_copies():
    data = pd.DataFrame({"messages": [["hi"]]})

    def task(messages):
        messages.append("more")
        return messages

    scorers = [lambda output: output.clear(), lambda output, messages: len(output) * 10 + len(messages)]
    exp = eb.run(data, task, scorers, repeats=3)
    assert exp.df["output"].tolist() == [["hi", "more"]] * 3
    assert exp.df["score_2"].tolist() == [21] * 3
    assert data["messages"][0] == exp.df["messages"][0] == ["hi"]


def test_clashing_columns_are_kept_and_scorers_see_ours():
    data = [{"question": "q", "output": "theirs", "status": "open", "exact": "kept", "expected": "q"}]
    scorers = {"exact": eb.scorers.exact(), "saw": lambda output, status: output + status}
    [row] = eb.run(data, echo, scorers).df.to_dict("records")
    assert (row["data.output"], row["data.status"], row["data.exact"]) == ("theirs", "open", "kept")
    assert (row["output"], row["status"], row["exact"], row["saw"]) == ("q", "ok", True, "qopen")
    assert eb.run(data, eb.recorded("output")).df["output"][0] == "theirs"
