"""Numbers and times as people write them give what the clean column gives."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sk_dive.preprocessing import TableEncoder

RNG = np.random.default_rng(0)
VALUES = RNG.uniform(-5000, 5000, 60).round(2)
COUNTS = RNG.integers(3000, size=60)
TIMES = pd.Timestamp("2015") + pd.to_timedelta(RNG.integers(4 * 10**6, size=60), "min")
DAYS = TIMES.normalize()
SWAPPED = str.maketrans(",.", ".,")
WIDE = {code: code + 0xFEE0 for code in range(33, 127)}


def table(cells):
    return pd.DataFrame({"c": list(cells), "row": np.arange(len(cells))})


def assert_read_as(cells, clean, declared=None):
    """Compare in the fit, and then cell by cell, when no other cell can give a hint."""
    encoder = TableEncoder(column_types=declared and {"c": declared})
    expected, X = TableEncoder().fit_transform(table(clean)), table(cells)
    assert_allclose(encoder.fit_transform(X), expected, atol=1e-9)
    singly = [encoder.transform(X[row : row + 1]) for row in range(0, len(X), 3)]
    assert_allclose(np.vstack(singly), expected[::3], atol=1e-9)


@pytest.mark.parametrize("n", [12, 60])
@pytest.mark.parametrize(
    "write",
    [
        "{:,.2f}".format,
        "{} %".format,
        "{}°C".format,
        "{}  mg/dL".format,
        "{} m²".format,
        "{} sq ft".format,
        "{} sq. ft.".format,
        "{} mL/min/1.73m2".format,
        "{} L/100km".format,
        "EUR {}".format,
        "R {:,.2f}".format,
        "RM{:.2f}".format,
        "'{}".format,
        '="{}"'.format,
        lambda v: f"{v:,.2f}".translate(SWAPPED),
        lambda v: f"{v:,.2f} €".replace(",", "\N{NO-BREAK SPACE}").replace(".", ","),
        lambda v: f"{v:,.2f}".replace(",", "'"),
        lambda v: f"{v:.6E}".replace(".", ","),
        lambda v: f"$ ({-v:,.2f})" if v < 0 else f" ${v:,.2f} ",
        lambda v: f"{-v}-" if v < 0 else str(v),
        lambda v: str(v).replace("-", "\N{EN DASH}"),
        lambda v: str(v).translate(WIDE),
    ],
    ids=lambda write: ascii(write(-1234.5)),
)
def test_a_formatted_number_is_that_number(write, n):
    assert_read_as(list(map(write, VALUES[:n])), VALUES[:n])


def test_a_comma_groups_thousands_where_small_values_have_none():
    assert_read_as([f"{count:,}" for count in COUNTS[:20]], COUNTS[:20])


@pytest.mark.parametrize("n", [12, 60])
def test_a_limit_is_its_bound_and_a_word_is_a_gap(n):
    cells = ["<10", ">5,000.5", "pending", "pending", *map(str, VALUES[4:n])]
    assert_read_as(cells, [10, 5000.5, np.nan, np.nan, *VALUES[4:n]])


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (DAYS, "%d/%m/%Y"),
        (DAYS, "%m/%d/%y"),
        (DAYS, "%d.%m.%y"),
        (DAYS, "%Y/%m/%d"),
        (DAYS, "%a %d-%m-%Y"),
        (DAYS, "%d-%b-%y"),
        (DAYS, "%A, %B %d, %Y"),
        (DAYS, "%Y年%m月%d日"),
        (DAYS - pd.to_timedelta(DAYS.day - 1, "D"), "%b %Y"),
        (DAYS - pd.to_timedelta(DAYS.day - 1, "D"), "%b-%y"),
        (TIMES, "%m/%d/%Y %I:%M %p"),
        (TIMES, "%H:%M %d/%m/%Y"),
        (TIMES, "%a, %d %b %Y %H:%M:%S GMT"),
        (TIMES, "%d%b%Y:%H:%M:%S"),
        (TIMES, "%Y%m%dT%H%M%S"),
    ],
    ids=lambda form: ascii(form) if isinstance(form, str) else "",
)
def test_a_formatted_time_is_that_time(times, form):
    assert_read_as([time.strftime(form) for time in times], times)


def test_an_offset_moves_the_instant():
    local = (TIMES + pd.Timedelta(hours=2)).strftime("%d/%m/%Y %H:%M GMT+02:00")
    assert_read_as(local, TIMES)


@pytest.mark.parametrize("form", ["%H:%M", "%I:%M %p"])
def test_a_clock_is_the_time_since_midnight(form):
    assert_read_as(TIMES.strftime(form), TIMES - DAYS)


@pytest.mark.parametrize("form", ["%d-%b-%y", "%m/%d/%y", "%d %b %Y"])
@pytest.mark.parametrize(
    "years",
    [range(1931, 2005), range(2020, 2069), [1970, *range(2024, 2040)]],
    ids=["births", "far ahead", "one early"],
)
def test_two_digit_years_stay_in_one_run_whatever_today_is(years, form):
    days = pd.to_datetime([f"{year}-03-{year % 28 + 1:02}" for year in years])
    assert_read_as(days.strftime(form), days)


EARLY = DAYS[DAYS.day <= 12]


@pytest.mark.parametrize(
    ("cells", "clean", "forms"),
    [
        (EARLY.strftime("%d/%m/%Y"), EARLY, ["%d/%m/%Y", "%m/%d/%Y"]),
        ([f"{c + 1000:,}" for c in COUNTS], COUNTS + 1000, ["1,234.5", "1.234,5"]),
    ],
)
def test_two_readings_are_named_and_one_can_be_declared(cells, clean, forms):
    message = f"Column 'c'.*{forms[0]}.*{forms[1]}.*column_types"
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(table(cells))
    assert_read_as(cells, clean, forms[0])


@pytest.mark.parametrize("form", ["%Y-%d-%m", "%d.%m.%Y %H.%M"])
def test_any_format_can_be_declared(form):
    assert_read_as(DAYS.strftime(form), DAYS, form)


def test_dates_that_pandas_read_as_integers_can_be_declared():
    assert_read_as(DAYS.strftime("%Y%m%d").astype(int), DAYS, "%Y%m%d")


@pytest.mark.parametrize("n", [24, 60])
def test_dates_in_two_orders_are_refused(n):
    cells = [day.strftime(["%d/%m/%Y", "%m/%d/%Y"][day.day % 2]) for day in DAYS[:n]]
    with pytest.raises(ValueError, match=r"Column 'c'.*another order"):
        TableEncoder().fit(table(cells))


def test_numbers_in_two_units_are_refused():
    cells = [f"{v} {['kg', 'lb'][row % 2]}" for row, v in enumerate(VALUES)]
    with pytest.raises(ValueError, match=r"Column 'c'.*another unit"):
        TableEncoder().fit(table(cells))


def test_a_batch_in_another_order_of_day_and_month_is_refused():
    encoder = TableEncoder().fit(table(DAYS.strftime("%d/%m/%Y")))
    with pytest.raises(ValueError, match="Column 'c'"):
        encoder.transform(table(DAYS.strftime("%m/%d/%Y")))


@pytest.mark.parametrize(
    "levels",
    [
        ["007", "010", "123"],
        [*(f"{code:03}" for code in range(12)), "n.a."],
        [0, 1, 2, 3, "4+"],
        ["0-9", "10-19", "20-29"],
        ["Jan", "Feb", "May"],
        [*range(1, 23), "X", "Y"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABCDEF"],
    ],
)
def test_codes_that_look_like_numbers_are_levels(levels):
    assert TableEncoder().fit(table(levels * 3)).column_types_["c"] == "category"


CLEAN = pd.DataFrame(
    {"day": DAYS, "price": VALUES, "city": RNG.choice(["Genève", "Bern"], 60)}
)
CSV = CLEAN.to_csv(index=False)


def test_a_spreadsheets_file_gives_the_clean_tables_encoding():
    typed = CLEAN.assign(price=[f"{v:,.2f} €".translate(SWAPPED) for v in VALUES])
    typed.loc[::4, "city"] = " " + typed["city"].str.upper()
    text = typed.to_csv(index=False, date_format="%d.%m.%Y")
    Z = TableEncoder().fit_transform(pd.read_csv(io.StringIO(text)))
    assert_allclose(Z, TableEncoder().fit_transform(CLEAN))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CSV.replace(",", ";"), {}, "sep=';'"),
        (CSV.replace(",", "\t"), {"header": None}, "whole lines"),
        (CSV, {"sep": ";"}, "sep=','"),
        (CSV, {"header": None}, "header among the samples"),
        ("Sales,,\n" + CSV, {}, "header among the samples"),
        (CSV + CSV, {}, "header among the samples"),
    ],
    ids=["semicolons", "tabs", "commas", "no header", "title", "joined"],
)
def test_a_misread_file_is_refused_with_the_cause(text, options, cause):
    with pytest.raises(ValueError, match=cause):
        TableEncoder().fit(pd.read_csv(io.StringIO(text), **options))
