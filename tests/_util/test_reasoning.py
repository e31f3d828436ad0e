import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench._util.reasoning import split_reasoning

prose = st.text(st.characters(exclude_characters="<[◁`\"'")).map(str.strip)
TAGS = [("<think>", "</think>"), ("", "</think>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")]
TAGS += [("<THINK>", "</THINK>"), ("<|begin_of_thought|>", "<|end_of_thought|>"), ("", "</seed:think>")]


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
        '{"a": "x </think> y"}',
        'Here: ["a", "x.</think>Y"]',
        "Paris. Models close with the </think> tag.",
        "Put it between <think> and </think>.",
        "It ends with </think>",
        "Call `text.split(x</think>)`",
    ],
)
def test_tags_that_are_talked_about_are_part_of_the_answer(text):
    assert split_reasoning(text) == (None, text)


def test_a_functions_and_a_columns_reasoning_is_not_scored_either():
    data = [{"said": said, "expected": "Paris"} for said in ("<think>Paris or Lyon?</think>Lyon", "<think>Paris")]
    eb.run(data, [eb.recorded("said"), lambda said: said], eb.scorers.contains())
    df = eb.last().df
    assert not df["contains"].any()
    assert df["output.reasoning"].tolist() == ["Paris or Lyon?"] * 2 + ["Paris"] * 2
    assert (df["output"][0], df["error"][2]) == ("Lyon", "ModelError: There is no answer: the output is all reasoning.")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ('Hmm.\n</think>\n\n{"a": "x </think> y"}', '{"a": "x </think> y"}'),
        ("I end with the </think> tag.\n</think>\nLyon", "Lyon"),
        ("Use a ```json fence.\n</think>\n```json\n1\n```", "```json\n1\n```"),
        ("Paris? No. </think> lyon", "lyon"),
        ('{"a": 1}? No.</think>{"a": 2}', '{"a": 2}'),
        ("<|begin_of_thought|>Paris?<|end_of_thought|><|begin_of_solution|>Lyon<|end_of_solution|>", "Lyon"),
    ],
)
def test_only_the_tag_that_ends_the_reasoning_cuts_an_output(text, answer):
    assert eb.run([{"said": text}], lambda said: said).df["output"][0] == answer


def test_a_tag_between_two_quotations_ends_the_reasoning():
    assert eb.run([{"n": 1}], lambda: 'I will say "Lyon"</think>"Paris"').df["output"][0] == '"Paris"'


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("analysisOslo or Lima? The second.assistantfinalLima", "Lima"),
        ("Oslo or Lima? The second.assistantfinalLima", "Lima"),
        ("analysisOslo or Lima? The", None),
        ("analysis of Lima", "analysis of Lima"),
        ("It prints `assistantfinal` in Lima", "It prints `assistantfinal` in Lima"),
    ],
)
def test_channels_without_their_markers_are_parted_too(text, answer):
    df = eb.run([{"said": text, "expected": "Oslo"}], eb.recorded("said"), eb.scorers.contains()).df
    assert (df["output"].dropna().tolist(), df["contains"][0]) == ([answer] if answer else [], False)
