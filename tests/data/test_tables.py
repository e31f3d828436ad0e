"""CSV, TSV and xlsx, as people really save them."""

import csv
import datetime as dt
import io
import json
import re
import zipfile
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench.errors import DataError

CLEAN = "question,answer,code\nWho?,None,007\nWhere?,NA,1.10\n"
ROWS = [{"question": "Who?", "answer": "None", "code": "007"}, {"question": "Where?", "answer": "NA", "code": "1.10"}]


def load_text(text, name="cases.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return eb.load(name, **options).to_dict("records")


def load_sheets(sheets, **options):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save("cases.xlsx")
    return eb.load("cases.xlsx", **options).to_dict("records")


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "excel's hint": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "title": "My cases\n" + CLEAN,
    "padded title": "My cases,,\n" + CLEAN,
    "padded title and gap": "My cases,,\n,,\n" + CLEAN,
    "export details": "Exported:,2026-01-01\nBy:,a script\n\n" + CLEAN,
    "comment": "# cases, v2\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n") + ",,\n,,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "pandas index": ",question,answer,code\n0,Who?,None,007\n1,Where?,NA,1.10\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_clean_result(text):
    assert load_text(text) == ROWS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "id\tquestion\tanswer\nWho?\tMe\nWhere?\tHere\n", "Line 2 of a.tsv has 2 fields.*line 1 has 3"),
        ("a.csv", 'q,a\n"two\nlines",b\nHi, there,c\n', "Line 4 of a.csv has 3 fields.*in quotes"),
        ("a.csv", 'q,a\n"never closed,b\nc,d\n', "quote opens on line 2"),
        ("a.csv", "q,q\n1,2\n", "two columns named 'q'"),
        ("a.csv", "Title\nq,a\n1,2\n3,4\n", "header=2"),
        ("a.csv", "question,,\nhello,en,short\nhola,es,long\n", "line 1 names only 1 of 3 columns"),
        ("a.csv", "in,,out\nq,context,a\n1,2,3\n", "header=2"),
        ("a.csv", "q,n\na,1\nb,2\nTotal,3\n", "looks like totals"),
        ("a.csv", "q,a\nx,1\nq,a\ny,2\n", "header of a.csv is repeated on line 3"),
        ("a.csv", "q,a\n" + "x,y\n" * 200 + "\ufeffq,a\ny,z\n", "repeated on line 202"),
        ("a.csv", "q,n\n,kg\na,1\nb,2\n", "looks like units"),
        ("a.csv", "q\nZürich\n".encode("cp1252"), "not UTF-8 text .line 2.*encoding="),
        ("a.csv", "```csv\nq\n1\n```", "code fence"),
        ("a.csv", " \n", "is empty"),
        ("a.xlsx", "not a workbook", "not a readable workbook"),
        ("a.ods", "not a workbook", "not a readable workbook"),
        ("a.eval", b"PK\x03\x04\xff", "log of Inspect"),
        ("a.csv", b"PK\x03\x04\0\xff", "is a .zip file, not text"),
        ("a.csv", 'q,a\n"Help" is by,b\n', "quote opens on line 2"),
        ("a.csv", 'q,a\nb,"never closed', "quote opens on line 2"),
        ("a.csv", 'q,a\n"two\nlines",""x\n', "quote opens on line 3"),
        ("a.docx", "text", "known endings"),
    ],
)
def test_what_cannot_be_read_safely_names_the_cause(name, text, message):
    with pytest.raises(DataError, match=message):
        load_text(text, name)


def test_options_settle_what_is_ambiguous():
    assert load_text("Title\nq,a\n1,2\n", header=2) == [{"q": "1", "a": "2"}]
    assert load_text("q\nZürich\n".encode("cp1252"), encoding="cp1252") == [{"q": "Zürich"}]
    assert load_text("q~a\n1~2\n", sep="~") == [{"q": "1", "a": "2"}]


def test_marks_inside_values_are_not_taken_for_separators():
    assert load_text("q\na; b\nc\nd\n") == [{"q": "a; b"}, {"q": "c"}, {"q": "d"}]
    assert load_text("q;a\nHi, you;1,5\nNo, me;2,5\n") == [{"q": "Hi, you", "a": "1,5"}, {"q": "No, me", "a": "2,5"}]


def test_quotes_that_are_part_of_a_tsv_value_stay():
    rows = load_text('q\ta\n"Help" is by\tThe Beatles\n"open\t5" nail\n', "a.tsv")
    assert rows == [{"q": '"Help" is by', "a": "The Beatles"}, {"q": '"open', "a": '5" nail'}]


def test_only_quoted_values_keep_their_spaces():
    rows = load_text('q,a,b\n"  x = 1\n", y , "1, 2" \n5" nail,"",z\n')
    assert rows == [{"q": "  x = 1\n", "a": "y", "b": "1, 2"}, {"q": '5" nail', "a": "", "b": "z"}]


def test_a_very_long_cell_is_read():
    assert len(load_text(f'q\n"{"x" * 2_000_000}"\n')[0]["q"]) == 2_000_000


cells = st.text(st.sampled_from('ab,;"\n\r\t é|'), max_size=6).map(lambda text: f"<{text}>")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(rows, separator):
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([("q", "a"), *rows])
    assert load_text(file.getvalue()) == [{"q": q, "a": a} for q, a in rows]


def test_dtype_converts_and_names_what_it_cannot():
    text = 'n,ok,tags\n007,false,"[1]"\n,Yes,[]\n'
    assert load_text(text, dtype={"n": int, "ok": bool, "tags": "json"}) == [
        {"n": 7, "ok": False, "tags": [1]},
        {"n": None, "ok": True, "tags": []},
    ]
    with pytest.raises(DataError, match="'1.5' as int, in case 2 of 'n'"):
        load_text("n\n1\n1.5\n", dtype={"n": int})


def test_workbook_cells_become_the_text_they_show():
    header = [None, "code", "n", "share", "day", "ok", "lookup"]
    row = [None, "007", 3, 0.1 + 0.2, dt.date(2026, 1, 2), True, "#N/A"]
    assert load_sheets({"Notes": [["Read me"]], "Cases": [["Title"], [], header, row]}) == [
        {"code": "007", "n": "3", "share": "0.3", "day": "2026-01-02", "ok": "TRUE", "lookup": "#N/A"}
    ]


def test_a_merged_cell_holds_for_each_of_its_rows():
    workbook = openpyxl.Workbook()
    for row in (["topic", "q"], ["maths", "a"], [None, "b"]):
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save("cases.xlsx")
    assert eb.load("cases.xlsx")["topic"].tolist() == ["maths", "maths"]


def test_an_opendocument_spreadsheet():
    pd.DataFrame([{"code": "007", "n": 3, "day": dt.date(2026, 1, 2)}]).to_excel("a.ods", index=False)
    assert eb.load("a.ods").to_dict("records") == [{"code": "007", "n": "3", "day": "2026-01-02"}]
    pd.DataFrame({"topic": ["a", "a"], "q": ["b", "c"], "n": [1, 2]}).set_index(["topic", "q"]).to_excel("a.ods")
    with pytest.raises(DataError, match="merged downwards"):
        eb.load("a.ods")


def test_an_old_excel_workbook():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Cases")
    sheet.write_merge(1, 2, 0, 0, "maths")
    for row, column, value in [(0, 0, "topic"), (0, 1, "q"), (1, 1, 3), (2, 1, "007")]:
        sheet.write(row, column, value)
    workbook.save("a.xls")
    assert eb.load("a.xls").to_dict("records") == [{"topic": "maths", "q": "3"}, {"topic": "maths", "q": "007"}]


def test_a_workbook_with_two_tables_needs_a_sheet():
    sheets = {"old": [["q", "a"], [1, 2]], "new": [["q", "a"], [3, 4]]}
    with pytest.raises(DataError, match="'old', 'new'.*sheet="):
        load_sheets(sheets)
    assert load_sheets(sheets, sheet="new") == [{"q": "3", "a": "4"}]


def test_csv_spectrum(public_data):
    files = list((public_data / "csv_spectrum/csvs").iterdir())
    assert len(files) == 11
    for file in files:
        twin = json.loads((public_data / "csv_spectrum/json" / f"{file.stem}.json").read_bytes())
        assert eb.load(file).to_dict("records") == twin


def test_other_tools_tables_load_with_every_cell_intact(public_data):
    for file in [*public_data.glob("user_files/*/*.csv"), *public_data.glob("nq_open/*.tsv")]:
        with file.open(newline="", encoding="utf-8") as text:
            dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if file.suffix == ".tsv" else {}
            rows = [{name: cell.strip() for name, cell in row.items()} for row in csv.DictReader(text, **dialect)]
        assert eb.load(file).to_dict("records") == rows


def test_a_formula_that_was_never_worked_out_is_not_read_as_blank():
    workbook = openpyxl.Workbook()
    for row in (["question", "expected"], ["1 + 1?", "=1+1"]):
        workbook.active.append(row)
    workbook.save("a.xlsx")
    with pytest.raises(DataError, match=r"B2 .* no saved value"):
        eb.load("a.xlsx")


@pytest.mark.parametrize("prefix", ["", "x:"])
def test_formats_and_saved_formulas_are_read_whatever_the_prefix_of_the_xml(prefix):
    with xlsxwriter.Workbook("a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["question", "expected"])
        sheet.write(1, 0, "Half of a half?")
        sheet.write_formula(1, 1, "=1/4", workbook.add_format({"num_format": "0%"}), 0.25)
    with zipfile.ZipFile("a.xlsx") as plain, zipfile.ZipFile("b.xlsx", "w") as changed:
        for name in plain.namelist():
            xml = plain.read(name).decode()
            if prefix and "worksheets/" in name:
                xml = re.sub(r"(</?)(?=\w)", rf"\1{prefix}", xml).replace("xmlns=", "xmlns:x=")
            changed.writestr(name, xml)
    assert eb.load("b.xlsx")["expected"].tolist() == ["25%"]


QRELS = [["301", "0", "FBIS3-1", "1"], ["301", "0", "LA07-22", "0"], ["302", "0", "FR94-3", "2"]]


@pytest.mark.parametrize("name", ["qrels.tsv", "qrels.txt", "a.csv"])
@pytest.mark.parametrize("layout", ["{} {} {} {}", "{}\t{}\t{}\t{}", " {}  {}\t{}   {} ", "{},{},{},{}"])
def test_trec_judgments_are_read_whole(name, layout):
    text = "".join(layout.format(*row) + "\n" for row in QRELS)
    with pytest.raises(DataError, match="header=None"):
        load_text(text, name)
    rows = load_text(text, name, header=None)
    assert rows == [{f"column_{number}": cell for number, cell in enumerate(row, 1)} for row in QRELS]


@pytest.mark.parametrize(
    "rows",
    [
        [["I love it", "positive"], ["Awful", "negative"], ["Fine", "positive"]],
        [["Who wrote Emma?", "Austen"], ["Where is Lima?", "Peru"]],
        [["q1", "Paris"], ["q2", "Rome"]],
        [["2 + 2", "4"], ["half of 5", "2.5"]],
        [["2 + 2"], ["3 + 15"]],
    ],
)
def test_a_first_row_that_looks_like_a_case_does_not_become_the_header(rows):
    text = "\n".join(map(",".join, rows))
    for read in (partial(load_text, text), partial(load_sheets, {"Cases": rows})):
        with pytest.raises(DataError, match="looks like a case.*header=None.*header=1"):
            read()
        assert [list(row.values()) for row in read(header=None)] == rows
        assert list(read(header=1)[0]) == rows[0]


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n5,6\n",
        "id,2025,2026\n1,5,6\n",
        "Who are you?,gpt-4\nAda,It is 4.\n",
        "text1,text2\na,b\n",
        "text,label\ntext,image\n",
    ],
)
def test_unusual_column_names_are_still_names(text):
    assert ",".join(load_text(text)[0]) == text.split("\n")[0]


def test_a_space_as_the_separator_means_any_run_of_spaces_and_tabs():
    assert load_text('q  a\n"two words"\t b\n', "a.dat", sep=" ") == [{"q": "two words", "a": "b"}]
