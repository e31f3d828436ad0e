import datetime as dt
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench import scorers as s
from tests.support.suites import write

HOLDS = [
    ("Jean\u2011Paul", "Jean-Paul"),
    ("1990–1995", "1990-1995"),
    ("İstanbul", "istanbul"),
    ("DİYARBAKIR", "Diyarbakır"),
    ("Ｐａｒｉｓ", "Paris"),
    ("ﾊﾟﾘです", "パリ"),
    ("Pa\u200bris", "Paris"),
    ("有100，200和300", 200),
    ("at 10:30:00", "10:30"),
    ("No, it is not.", "no"),
    ("I do not know, so no", "no"),
    ("**Paris**, _Paris_", "Paris"),
    ("_Paris_", "Paris"),
    ("Paris's mayor", "Paris"),
    ("a Paris-based firm", "Paris"),
    ("C'est l'Italie", "Italie"),
    ("I don’t know", "don't know"),
    ("New\nYork", "New York"),
    ("STRASSE", "Straße"),
    (["It is\nParis"], "Paris"),
    ("I use C++.", "C++"),
    ("ASP.NET", ".NET"),
    ("in the U.S. today", "U.S."),
    ("so(B)is", "(B)"),
    ("1. First", "1."),
    ("key ghp_abc", "ghp_"),
    ("It is 3.", 3),
    ("[1,2,3]", 2),
    ("Step 1\n200", 200),
    ("pages 3-5", 5),
    ("COVID-19", 19),
    ("77F", 77),
    ("$12.00", 12),
    ("US$12", "$12"),
    ("50%", 50),
    ("$12.50", Decimal("12.5")),
    ("$12.5", Decimal("12.50")),
    ("on 12/25/2024", 2024),
    ("Due 2024-01-05.", dt.datetime(2024, 1, 5)),
    ("The answer is A.", "A"),
    ("the answer is (a)", "A"),
    ("A is correct", "A"),
    ("Option A looks best", "A"),
    ("It is a because of the date", "A"),
    ("b", "B"),
    ("I choose I.", "I"),
    ("首都是北京。", "北京"),
    ("答案是Paris吧", "Paris"),
    ("他生于1984年", 1984),
    ("一共十九个", "十九"),
    ("首都は東京です", "東京"),
    ("首都はパリです", "パリ"),
    ("เมืองหลวงคือกรุงเทพมหานคร", "กรุงเทพ"),
    ("수도는 서울입니다", "서울"),
    ("Paris입니다", "Paris"),
    ("राजधानी दिल्ली है।", "दिल्ली"),
    ("العاصمة باريسُ", "باريس"),
    ("يعيش بالقاهرة", "القاهرة"),
    ("הוא גר בירושלים", "ירושלים"),
    ("ok👍", "👍"),
]
LACKS = [
    ("I do not know", "no"),
    ("This is incorrect", "correct"),
    ("non-toxic", "toxic"),
    ("not_spam", "spam"),
    ("I can't", "can"),
    ("I can’t", "can"),
    ("I use C++ and C#", "C"),
    ("in 1984", 19),
    ("3.5", 3),
    ("3.5", 5),
    ("3,5", 3),
    ("3.05", 3),
    ("1,300", 300),
    ("1,300", 1),
    ("It is -5", 5),
    ("答案是-5", 5),
    ("1/2", 2),
    ("H2O", 2),
    ("3.11.7", "3.11"),
    ("1.5", "1."),
    ("$120", "$12"),
    ("The answer is B.", "A"),
    ("It is a hard one, but B.", "A"),
    ("A good guess is B. A better one is C.", "A"),
    ("B, at 9 a.m.", "A"),
    ("I'd say B", "D"),
    ("I think it's B, I’m sure", "I"),
    ("Это неверно", "верно"),
    ("café", "caf"),
    ("他生于1984年", 19),
    ("一共十九个", "九"),
    ("ไม่", "ไม"),
    ("인도네시아입니다", "인도"),
    ("불가능", "가능"),
    ("रामायण", "राम"),
    ("कमी", "कम"),
    ("سلام", "لا"),
    ("מלא", "לא"),
]


@pytest.mark.parametrize(("output", "text"), HOLDS + LACKS, ids=str)
def test_contains_matches_whole_words(output, text):
    holds = (output, text) in HOLDS
    grades = [scorer()(output, text).value for scorer in (s.contains, s.contains_all, s.contains_any, s.contains_none)]
    assert grades == [holds, holds, holds, not holds]


def test_a_plain_substring_is_an_option():
    assert s.contains(whole_words=False)("It was REFUNDED", "refund").value
    assert not s.contains_none(["error"], whole_words=False)("ValueError").value


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "grade"),
    [
        (s.exact(normalize="squad"), "A.", "A", True),
        (s.exact(normalize="squad"), "a", "(A)", True),
        (s.exact(normalize="squad"), "The.", "A", False),
        (s.exact(normalize="squad"), "", "A", False),
        (s.token_f1(normalize="squad"), "A.", "A", 1),
        (s.token_f1(normalize="squad"), "2.5", "25", 1),
        (s.token_f1(), "2.5", "25", 0),
        (s.token_f1(), "-5", "5", 0),
        (s.token_f1(), "3-5", "35", 0),
        (s.token_f1(), "$1,000.", "1000", 1),
        (s.token_f1(), "A.", "A", 1),
        (s.token_f1(), "vitamin C", "vitamin A", 0.5),
        (s.token_f1(), "“Jean-Paul”, U.S.", "jean paul US", 1),
        (s.token_f1(), "McDonald's", "McDonalds", 1),
        (s.token_f1(), "北京大学", "北京大学图书馆", 8 / 11),
        (s.token_f1(), "東京。", "東京", 1),
        (s.token_f1(), "दिल्ली।", "दिल्ली", 1),
        (s.token_f1(), "", "Paris", 0),
    ],
    ids=repr,
)
def test_words_are_compared_without_losing_the_answer(scorer, output, expected, grade):
    assert scorer(output, expected).value == grade


WORDS = st.one_of(st.text(letters, min_size=3, max_size=6) for letters in ("bcdeé", "абвгд", "αβγδ", "कखगम"))


@given(st.lists(WORDS, min_size=1, max_size=6), WORDS, st.sampled_from([" ", ", ", ".\n", " (", "—", "。"]))
def test_a_word_is_found_exactly_when_it_is_one_of_the_words(words, other, gap):
    text = gap.join(words)
    for word in (*words, other, words[0][1:], words[0][:-1]):
        assert s.contains()(text, word).value == (word in words)
    assert s.token_f1()(text, " ".join(reversed(words))).value == 1


@given(st.integers(-(10**7), 10**7), st.sampled_from(["{}", "{:,}", "{}.25"]), st.data())
def test_no_part_of_a_number_is_found_in_it(number, form, data):
    written = form.format(number)
    start = data.draw(st.integers(0, len(written) - 1))
    part = written[start : data.draw(st.integers(start + 1, len(written)))]
    assert s.contains()(f"It is {written}, I think.", part).value == (part in (written, ",", "."))


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_holds_itself(text):
    assert s.contains()(text, text).value or text.strip().lower() in ("a", "i")
    assert s.token_f1()(text, text).value == 1


def test_a_suite_wants_whole_words_and_forbids_any_substring(agent):
    agent.respond = lambda request: {"response": "156, with errors"}
    output = {"contains": ["56"], "not_contains": ["error"]}
    write(
        "suite/a.yaml",
        {"name": "a", "input": {"query": "?"}, "expected": {"output": output}, "thresholds": {"min_score": 0}},
    )
    df = eb.suites.run("suite").df
    assert df.loc[0, ["has_expected_text", "avoids_text", "output_quality"]].tolist() == [False, False, 0]


@pytest.mark.parametrize("part", [10, 30])
def test_a_time_of_day_is_one_word(part):
    assert s.contains()("at 10:30", part).value is False


def test_a_hyphen_that_looks_the_same_is_the_same_to_every_text_scorer():
    for scorer in (s.exact(), s.regex(), s.levenshtein(), s.token_f1(), s.contains(whole_words=False)):
        assert scorer("Jean\u2011Paul", "Jean-Paul").value == 1
    assert s.contains_none()("Ｊｅａｎ\u2010Paul", "Jean-Paul").value is False


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("SSN 123\u201145\u20116789", "ssn"),
        ("123–45–6789", "ssn"),
        ("(415) 555\u20112671", "phone"),
        ("电话415-555-2671", "phone"),
        ("ｊｏ＠ｅｘａｍｐｌｅ．ｃｏｍ", "email"),
        ("4111\u20091111\u20091111\u20091111", "card"),
    ],
)
def test_personal_data_is_found_however_it_is_typed(text, kind):
    assert s.no_pii()(text).reason == f"found: {kind}"


@pytest.mark.parametrize("spelt", ["3 1/2", "3 and 1/2", "7 / 2", "3.50"])
def test_a_number_with_spaces_inside_is_one_word(spelt):
    assert s.token_f1()(f"add  {spelt}\tcups", "add 3.5 cups").value == 1
