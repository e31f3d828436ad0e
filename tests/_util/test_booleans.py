import pytest

import evalbench as eb

WORDS = [("ok", "wrong"), ("Yes", "No"), ("TRUE", "false"), ("pass", "fail"), ("✓", "✗"), ("y", "n"), ("1", "0")]


@pytest.mark.parametrize(("yes", "no"), WORDS)
def test_the_same_words_mean_yes_and_no_everywhere(yes, no):
    data = [{"id": str(n), "said": n % 2 == 0, "human": (yes, no)[n % 2]} for n in range(8)]
    truth = [row["said"] for row in data]
    assert eb.load(data, dtype={"human": bool})["human"].tolist() == truth

    exp = eb.run(data, eb.recorded("said"), {"judge": lambda output: output}, id="id")
    assert exp.calibrate("judge", "human").agreement == 1
    exp.add_labels([{"case": row["id"], "label": row["human"]} for row in data], name="people")
    assert exp.df["people"].tolist() == truth

    exp = eb.run(data, eb.recorded("said"), eb.metrics.f1("binary"), expected="human")
    assert exp.summary()["mean"][0] == 1
