import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench._util.reasoning import split_reasoning

prose = st.text(st.characters(exclude_characters="<[◁`\"'")).map(str.strip)
TAGS = [("<think>", "</think>"), ("", "</think>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")]


@given(prose, prose, st.sampled_from(TAGS), st.sampled_from(["", "\n", " \r\n"]))
def test_any_reasoning_is_parted_from_any_answer(thought, answer, tags, gap):
    assert split_reasoning(gap.join(["", tags[0], thought, tags[1], answer])) == (thought, answer)


@given(prose)
def test_reasoning_that_never_ends_leaves_no_answer(thought):
    assert split_reasoning(f"<think>{thought}") == (thought, "")


@given(st.text().filter(lambda text: "think" not in text.lower()))
def test_other_text_is_untouched(text):
    assert split_reasoning(text) == (None, text)


@pytest.mark.parametrize(
    "text",
    [
        "Close it with `</think>`.",
        "```\n<think>a</think>\n```",
        "<result><reasoning>a</reasoning></result>",
        '"</think>"',
    ],
)
def test_tags_that_are_talked_about_are_part_of_the_answer(text):
    assert split_reasoning(text) == (None, text)


def test_a_functions_and_a_columns_reasoning_is_not_graded_either():
    data = [{"said": said, "expected": "Paris"} for said in ("<think>Paris or Lyon?</think>Lyon", "<think>Paris")]
    eb.run(data, [eb.recorded("said"), lambda said: said], eb.scorers.contains())
    df = eb.last().df
    assert not df["contains"].any()
    assert df["output.reasoning"].tolist() == ["Paris or Lyon?"] * 2 + ["Paris"] * 2
    assert (df["output"][0], df["error"][2]) == ("Lyon", "ModelError: There is no answer: the output is all reasoning.")
