"""The words around an option that say whether a reply chooses it. Each is matched at the option's start or end."""

from typing import Any, cast

import regex


class _CompiledWhenUsed:
    """Compiling all these patterns would take as long as the rest of the package's import."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        compiled = regex.compile(self._source, regex.VERBOSE | regex.IGNORECASE | regex.V1)
        setattr(self, name, method := getattr(compiled, name))
        return method


def _pattern(source: str) -> regex.Pattern[str]:
    return cast("regex.Pattern[str]", _CompiledWhenUsed(source))


def _before(source: str) -> regex.Pattern[str]:
    return _pattern(rf"(?<= (?: {source} ) {_FILLER} )")


_ADVERB = r"""(?: \w{2,12}(?<!un\w+|hard|wrong|incorrect|rare)ly | most | therefore | thus | then | also | indeed
    | still | now | just | of\ course )"""
_NOUN = r"(?: option | choice | letter | number | answer | opci[oó]n | opção | opzione | alternativa | вариант )"
_FILLER = (
    rf"""(?: [\s:="'>\#,{{-] | \b(?: {_ADVERB} | {_NOUN} | the | (?-i:an?) | l[ae] | die ) \b | 选项 | 選項 ){{0,12}}"""
)
_IS = r"""(?: \b(?: is | are | was | be | remains | becomes | es | est | ist | lautet | é | è | adalah | là | jest | это
    | هي | هو | היא ) \b | 's | [是为為は은는] )"""
_ANSWER = r"""(?<! (?: wrong | incorrect | tempting | common | other | your | \bto ) \ | 错误 )
    (?: \b(?: (?:final_)? answer | ans
            | (?: correct | right | best | final | my ) \ (?: option | choice | one | letter )
            | respuesta | r[ée]ponse | antwort | lösung | resposta | risposta | antwoord | odpowiedź | ответ | відповідь
            | cevap | cevabı | yanıt | jawaban(?:nya)? | đáp\ án | الإجابة | الجواب | התשובה | उत्तर ) \b
      | 答案 | 正确选项 | 正確選項 | 正解 | 答え | 回答 | 解答 | 정답 | 답 | คำตอบ(?:คือ)? )"""
_RIGHT = r"""(?: (?: correct[aeo]? | right | best | true | answer | closest | richtig | korrekt | correta | corretta
    | doğru ) \b | 正确 | 正確 | 对的 | 正解 | 正しい | 정답 )"""
_WRONG = r"""(?: (?: incorrect[aeo]? | wrong | false | ruled\ out | eliminated | out | a\ distractor | falsch | faux
    | yanlış | değil ) \b | 错 | 錯 | 不正确 | 不对 | 間違 | ではな | [❌✗✘] )"""
_NOT = r"(?: \b(?: not | never | cannot | nicht | pas | não | non | no\ es | не ) | n't )"
_OR = r"(?: (?: or | nor | o | ou | oder | oppure | veya | или | أو ) \b | 或者? | 还是 | または | か | 또는 )"
_AND = r"(?: (?: and | y | et | und | ve | и ) \b | [&和与、] )"
_MAYBE = r"(?: maybe | perhaps | possibly | (?: it\ )? (?: could | might | may ) (?:\ also)? \ be )"
_SO = (
    r"\b(?: so | therefore | thus | hence | in\ conclusion | overall | donc | por\ lo\ tanto | daher ) \b | 所以 | 因此"
)

ANSWER_IS = _pattern(rf"{_ANSWER} \ ? (?: {_IS} | : )")
STATES = _before(
    rf"""
      {_ANSWER} (?: \w{{0,4}} (?: ,? \ \w{{1,12}} ,? ){{0,3}} \ ? {_IS}
                | ,? \ (?: to | for | among | of | from | that | which | based | [àa] | auf ) \ [^.!?\n:;]{{0,80}} {_IS}
                | (?: \ (?! choices | options ) \w{{1,12}} )? ["']? \ ? [:=\n—-]
                | (?<! answer | \ one ) )
    | (?: ^ | [\n"] ) (?: choice | option | selection ) "? \ ? :
    | \b(?: I | we ) (?: 'd | 'll | 'm | \ (?: would | will | am | must | have\ to | {_ADVERB} ) ){{0,3}}
      \ (?: choose | chose | pick | select | go(?:ing)?\ (?: with | for ) | say | guess | answer )
    | \b(?: answer | choice ) \ to | \b(?: but | no | actually | wait ) ,? \ it (?: 's | \ is | \ (?:must|should)\ be )
    | \b(?: on\ second\ thoughts? | correction | I\ meant? | make\ that )
    | (?<! [不别] ) (?: 选择? | 選擇? ) (?! 项 | 項 )
    """
)
CONCLUDES = _before(rf"(?: {_SO} ) (?: [^.!?\n]{{0,120}} {_IS} )? | \b(?: leaves | leaving ) | [→⇒] | => ")
FOLLOWS_IS = _before(_IS)
NAMES = _pattern(rf"(?<= (?: \b{_NOUN} \ \#? | 选项\ ? | 選項\ ? ) )")
SUPPOSES = _pattern(r"(?<= \b(?: if | whether | suppose | assuming | unless ) \ (?: \w{1,12} \ ){0,4} )")
DENIES = _before(
    rf"""
      {_NOT} (?: \ (?: be | choose | pick | select | think (?: \ it's | \ it\ is | \ the\ answer\ is )? ) )?
    | \b(?: neither | nor | rather\ than | instead\ of | unlike | except | over | than | (?: rules? | ruling )\ out
          | eliminat(?:e|es|ing) | exclud(?:e|es|ing) | (?: wrong | incorrect ) \ {_NOUN} s? (?: \ is | \ are )? )
    | 不是 | 不选 | 而非 | 排除
    """
)
STANDS_FREE = _pattern(
    rf"""(?<= (?: ^ | [^\w\ °] | [^\x00-\u2fff] | {_IS}
                | \b(?: think | believe | but | so | with | only | maybe | perhaps | either | both | between )
                | \b{_ADVERB} ) \ ? )"""
)

_COPULA = rf"""[\ "':,.(—-]{{0,4}} (?: (?: \n{{0,2}} (?: this | that | which ) \ )?
    (?: {_IS} | seems | looks | would\ be | sont | [が이가] ) \ ? )?"""
IS_THE_ANSWER = _pattern(
    rf"""["']? \ (?: is | must\ be ) (?: \ {_ADVERB} )? \ (?: the | my ) (?: \ (?: correct | right | best | final ) )?
    \ (?: answer | choice | option ) \b (?! \ (?: only | if ) )"""
)
IS_RIGHT = _pattern(
    rf"{_COPULA} (?: (?: {_ADVERB} | the | la ) \ ){{0,3}} (?: {_RIGHT} | [✓✔✅] ) (?! \ (?: only | if ) | \? )"
)
IS_WRONG = _pattern(rf"{_COPULA} (?: {_ADVERB} \ )? (?: {_WRONG} | (?: not | isn't ) \ (?: the\ )? {_RIGHT} )")
IS_NOT = _pattern(r"\ (?: (?: is | are | does | do | would | could | can ) (?: \ ?not | n?'t ) \b | is\ unlikely )")
ENDS_CLAUSE = _pattern(r"""["'}]{0,2} \ ? (?: $ | [\n.,;!。)] | because | since )""")
ENDS_ITEM = _pattern(rf"""["']? \ ? (?: $ | [\n.,;:!?。)\]}}] | {_OR} | {_AND} | are\b | 都 )""")
ENDS_NUMBER = _pattern(r"\ ? (?: 번 | 입니다 | 이다 | 番 | です | [号號项項] )")
IS_QUALIFIED = _pattern(r"\ (?: for | if | when | only ) \b")
HAS_OWN_VERB = _pattern(r"\ (?: is | was | would | does | has | can ) (?: n?'t )? \b")

# What may stand between two options that are named together.
EITHER = _pattern(
    rf"""[\ ,;.("']{{0,4}}
    (?: / | (?: and/ )? {_OR} (?: \ {_MAYBE} )? | (?: (?: but | though | although ) \ )? {_MAYBE} ) {_FILLER}"""
)
BOTH = _pattern(rf"""[\ ,"']{{0,4}} {_AND} {_FILLER}""")
COMMA = _pattern(rf"""["']? \ ? , [\ "']{{0,3}} (?: {_NOUN} \ )?""")

RETRACTS = _pattern(
    r"""\b(?: wait | actually | on\ second\ thoughts? | on\ reflection | correction | reconsider\w* | my\ mistake
            | I\ was\ wrong | scratch\ that | I\ meant? ) \b | 等等 | 更正"""
)
# "A" and "I" are words where another word follows, unless it is one that follows a letter.
IS_A_WORD = regex.compile(
    r"""(?: (?<= (?: ^ | [.!?:\n"] ) [\s\#>-]{0,9} ) A | I ) (?: ' \p{Ll} | \ ["']? \p{Latin} )
    (?<! \ (?= (?: is | isn't | and | or | nor | because | since | as | but | seems | fits | looks | does | doesn't
                 | ist | es | est | é | oder | ou | o ) \b ) . )
    (?<! A \ (?= (?: was | would | could | might | can | cannot | has | says ) \b ) . )
    """,
    regex.VERBOSE,
)
