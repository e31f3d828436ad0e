"""A workbook's cells read as the user sees them."""

import datetime as dt

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench.data.cell_formats import format_number, format_time

MOMENT = dt.datetime(2026, 1, 2, 15, 4, 5)
ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


def load_cell(value, code, **options):
    workbook = openpyxl.Workbook()
    workbook.active["B2"], workbook.active["B3"] = "cell", value
    workbook.active["B3"].number_format = code
    workbook.save("a.xlsx")
    return eb.load("a.xlsx", **options)["cell"][0]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (7, "000", "007"),
        (0.125, "0%", "13%"),
        (0.07, "0.00%", "7.00%"),
        (1.1, "0.00", "1.10"),
        (1.005, "0.00", "1.01"),
        (0.999, "0.00", "1.00"),
        (-0.001, "0.00", "0.00"),
        (1, "0.0#", "1.0"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (1_500_000, '0.0,,"M"', "1.5M"),
        (-12.5, "$#,##0.00", "-$12.50"),
        (12.5, "[$€-407] #,##0.00", "€ 12.50"),
        (-12.5, ACCOUNTING, "$(12.50)"),
        (0, ACCOUNTING, "$-"),
        (12345.678, "0.00E+00", "1.23E+04"),
        (3.5, "# ?/?", "3 1/2"),
        (12345678, "000-00-0000", "012-34-5678"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (0.00001, "General", "0.00001"),
        ("7", "000", "7"),
        (MOMENT, "dd.mm.yyyy", "02.01.2026"),
        (MOMENT, "YYYY-MM-DD HH:MM:SS", "2026-01-02 15:04:05"),
        (MOMENT, "[$-409]mmmm d, yyyy;@", "January 2, 2026"),
        (MOMENT, "h:mm AM/PM", "3:04 PM"),
        (MOMENT, "mm-dd-yy", "2026-01-02"),  # The short date, whose look depends on the reader's computer.
        (MOMENT.date(), "[$-407]d. mmmm yyyy", "2026-01-02"),
        (dt.time(0, 3, 5), "mm:ss", "03:05"),
        (dt.timedelta(hours=30), "[h]:mm:ss", "30:00:00"),
    ],
)
def test_a_cell_reads_as_it_is_shown(value, code, shown):
    assert load_cell(value, code) == shown


def test_a_column_converted_to_numbers_has_the_stored_values():
    assert load_cell(0.125, "0%", dtype={"cell": float}) == 0.125
    assert load_cell(7, "000", dtype={"cell": str}) == "007"


@given(st.floats(allow_nan=False, allow_infinity=False), st.text('0#?.,%E+-/;"\\[]<$_* dmyhs', max_size=12))
def test_no_format_code_crashes(value, code):
    assert isinstance(format_number(value, code), str | None)
    assert isinstance(format_time(MOMENT, code), str | None)
