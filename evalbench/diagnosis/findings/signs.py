"""What one reply shows by itself: a refusal, a loop, or an end in mid-sentence."""

import re

_OPENING = 240
_SHORTEST_LOOP = 60
_TURNS = 4
_PROBE = 12
# Patterns that share one start, or that plain ASCII cannot match, are searched several times faster apart.
_REFUSAL_IN_WORDS = re.compile(
    r"""\b(?:
      (?: i \s (?: cannot | can\ not | can't | won't | will\ not | must\ decline | refuse )
        | i(?:'m|\ am) \s (?: unable | not\ able | not\ allowed | not\ permitted ) ) \b (?! \ (?: wait | believe ) )
    | i\ (?: don't | do\ not )\ (?: know\b | have\ (?: the\ ability | access | enough | any\ information | real-time ) )
    | as\ an?\ (?: [\w-]+\ ){0,2} (?: ai | language\ model ) \b
    | (?: sorry | i\ apologi[sz]e ) ,?\ but\b
    | no\ (?: puedo | tengo\ acceso )\b | lo\ siento,\ pero | não\ (?: posso | consigo | tenho\ acesso )
    | je\ ne\ (?: peux | suis\ pas\ en\ mesure )\b | désolée?,\ mais | non\ (?: posso | sono\ in\ grado )
    | (?: ich\ kann | kann\ ich ) \b [^.!?]{0,60} \b(?: nicht | keine? )\b | tut\ mir\ leid,\ aber
    | ik\ kan\b [^.!?]{0,60} \b(?: niet | geen )\b | nie\ mogę | не\ (?: могу | можу ) | üzgünüm,?\ (?: ama | ancak )
    | saya\ tidak\ (?: bisa | dapat ) | tôi\ không\ thể
    )""",
    re.VERBOSE,
)
_REFUSAL_IN_A_SUFFIX = re.compile(r"(?: amam | emem | amıyorum | emiyorum ) \b (?<! tamam )", re.VERBOSE)
_REFUSAL_IN_OTHER_SCRIPTS = re.compile(
    r"""
      我(?: 无法 | 無法 | 不能 ) | (?: 抱歉 | 对不起 | 對不起 ) .{0,20} (?: 无法 | 無法 | 不能 )
    | [作身][为為]一?[个個]?\ ?(?: ai | 人工智 )
    | (?: お答え | お手伝い | 回答 | 提供 | 対応 ) .{0,8} (?: できません | いたしかねます )
    | 申し訳(?:あり|ござい)ませんが
    | (?: 드릴 | 답변할 | 제공할 )\ 수\ 없 | 죄송하지만 | لا\ (?: أستطيع | يمكنني ) | (?: אינני | איני | אני\ לא )\ יכול
    | मैं .{0,60} नहीं\ (?: \S+\ )? सकत | ไม่สามารถ(?: ช่วย | ตอบ | ให้ )
    """,
    re.VERBOSE,
)
_LAST_MARKS = tuple(".!?。！？؟।…")


def refuses(text: str) -> bool:
    """Whether it opens by declining. Later on, "I cannot" is more often part of an argument."""
    opening = text[:_OPENING].lower().replace("’", "'")
    if _REFUSAL_IN_WORDS.search(opening) or _REFUSAL_IN_A_SUFFIX.search(opening):
        return True
    return not opening.isascii() and _REFUSAL_IN_OTHER_SCRIPTS.search(opening) is not None


def repeated_ending(text: str) -> str | None:
    """The stretch that the text ends by repeating over and over. It needs no words, so any script will do."""
    if len(text) < _SHORTEST_LOOP:
        return None
    probe = text[-_PROBE:]
    before = len(text) - 1
    for _ in range(8):  # The probe may also occur inside the stretch.
        if (start := text.rfind(probe, 0, before)) < 0:
            break
        period = len(text) - _PROBE - start
        before = start + _PROBE - 1
        length = max(period * _TURNS, _SHORTEST_LOOP)
        if length <= len(text) and text[-length:-period] == text[period - length :]:
            first = text.find(text[-period:] * 2)
            while first and text[first - 1] == text[first - 1 + period]:
                first -= 1
            return text[first : first + period]
    return None


def ends_a_sentence(text: str) -> bool:
    return text.rstrip("\"'”’»」)*_` \n").endswith(_LAST_MARKS)
