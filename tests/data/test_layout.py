"""Rows that are no observations: totals, footnotes, units, repeated headers and bad rows."""

import numpy as np
import openpyxl
import pytest
from data.reading import encode, read

import gradfit
from gradfit.errors import DataWarning, InputError

pytestmark = pytest.mark.usefixtures("either_parser")

HEADER = "shop,x,y\n"
ROWS = [("abc"[row % 3], row % 11, 11 + 2 * (row % 11) + row % 2) for row in range(60)]
Y = [row[2] for row in ROWS]


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def total(label, rows=ROWS, combine=sum):
    return lines([[label, *(round(combine([row[at] for row in rows]), 2) for at in (1, 2))]])


BODY = lines(ROWS)
GROUPS = [ROWS[:20], ROWS[20:21], ROWS[21:]]
LAYOUTS = {
    "total last": BODY + total("Total"),
    "total first": total("Total") + BODY,
    "total in Chinese": BODY + total("合 计："),
    "total without a label": BODY + total(""),
    "total in any language": total("Yhteensä") + BODY,
    "total with a rate": BODY + f"All,5,{sum(Y)}\n",
    "rounded total": BODY + f"TOTAL,,{sum(Y) + 3}\n",
    "total and mean": BODY + total("Sum") + total("Average", combine=np.mean),
    "subtotals below": "".join(lines(rows) + total(f"{len(rows)} Total", rows) for rows in GROUPS)
    + total("Grand Total"),
    "subtotals above": "".join(total("小计", rows) + lines(rows) for rows in GROUPS),
    "total and footnote": BODY + total("Total") + "Source: our survey,,\n",
    "footnotes": BODY + "\n* provisional\nSource: Smith, 2020\nsee also the annex\n",
    "closing rule": BODY + "-----\n",
    "row count": BODY + "(60 rows)\n",
    "footnote in Chinese": BODY + ",,\n数据来源：国家统计局,,\n",
    "units": ",kg,mm\n" + BODY,
    "units and descriptions": "Which shop?,How heavy?,How long?\n(name),(kg),(mm)\n" + BODY,
    "repeated header": lines(ROWS[:30]) + HEADER + lines(ROWS[30:]),
    "joined files": ",kg,mm\n" + lines(ROWS[:30]) + '\ufeff"shop","x","y"\n,kg,mm\n' + lines(ROWS[30:]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_observations_are_fitted_or_predicted(write, layout):
    clean, path = read(write(HEADER + BODY, "clean.csv")), write(HEADER + LAYOUTS[layout])
    table = read(path)
    assert (table.names, table.X.tolist(), table.y.tolist()) == (clean.names, clean.X.tolist(), Y)
    assert "Left out" in table.notes or "Passed over" in table.notes
    rows = encode(clean.encoding, path)
    assert rows.X[~np.array(rows.unusable)].tolist() == clean.X.tolist()


def test_a_label_may_stand_in_a_column_of_numbers_and_in_any_file(write):
    rows = [(2000 + at, *row[1:]) for at, row in enumerate(ROWS)]
    paths = [write("year,x,y\n" + lines(rows) + total("Total"), name) for name in ("a.csv", "b.csv")]
    table = read(paths)
    assert table.column("year") == [*range(2000, 2060)] * 2
    assert "Left out 2 rows of totals (the first is" in table.notes and "a.csv, line 62" in table.notes


def test_a_level_that_sums_the_other_levels_is_left_out(write):
    counts = [(year, year % 7 + 10, year % 5 + 20) for year in range(2000, 2020)]
    rows = [(year, sex, count) for year, f, m in counts for sex, count in (("F", f), ("M", m), ("Total", f + m))]
    for ordered in (rows, sorted(rows, key=lambda row: row[1])):
        table = read(write("year,sex,y\n" + lines(ordered)))
        assert table.y.tolist() == [row[2] for row in ordered if row[1] != "Total"]


@pytest.mark.parametrize(
    "text",
    [
        lines(ROWS[:30]) + "Total,3,17\n" + lines(ROWS[30:]),
        lines([(["Good", "Poor", "Average"][at % 3], *row[1:]) for at, row in enumerate(ROWS)]),
        lines([("ab"[power % 2], 2**power, 3 * 2**power) for power in range(21)]),
        "a,1,2\nb,2,4\na,3,6\n",
    ],
)
def test_rows_that_only_resemble_totals_stay(write, text):
    assert len(read(write(HEADER + text), categorical="shop").y) == text.count("\n")


@pytest.mark.parametrize("labels", [("Total", "Partial"), ("Total Bran", "Total Flakes", "Oats", "Rice", "Muesli")])
def test_a_level_called_total_is_not_left_out_by_chance(write, labels):
    rng = np.random.default_rng(0)
    for size in (8, 12, 30, 100) * 5:
        columns = rng.choice(labels, size), rng.integers(0, 2, size), rng.integers(1, 6, size), rng.poisson(3, size)
        table = read(write("kind,sex,score,y\n" + lines(zip(*columns, strict=True))), categorical="kind")
        assert len(table.y) == size
    balanced = [(label, dose, dose + at) for at, label in enumerate(labels) for dose in range(100, 900, 50)]
    assert len(read(write(HEADER + lines(balanced))).y) == len(balanced)


def test_a_total_that_does_not_add_up_is_fitted_with_a_warning(write):
    with pytest.warns(DataWarning, match=r"row 61 \(line 62\).*not the sum of the other rows"):
        assert gradfit.fit(write(HEADER + BODY + "Total,3,17\n"), "y").rows == 61


def test_a_last_row_with_only_a_name_keeps_its_place(write):
    encoding = read(write(HEADER + BODY)).encoding
    assert encode(encoding, write(HEADER + BODY + "corner shop,,\n")).lacking == {"x": 1}


@pytest.mark.parametrize("first", ["a,n.a.,n.a.", "d,#DIV/0!,#DIV/0!", "d,oops,"])
def test_a_first_row_of_bad_cells_is_no_row_of_units(write, first):
    with pytest.raises(InputError, match=r"row 1 .*is not a number"):
        read(write(HEADER + first + "\n" + BODY))


def test_a_title_may_come_again_with_the_header(write):
    assert read(write(("Sales report\n\n" + HEADER + BODY) * 2)).y.tolist() == Y * 2


def test_a_repeated_header_is_found_when_only_text_is_read(write):
    table = read(write("a,y\n" + ("u,p\nv,q\nu,q\n" * 40 + "a,y\n") * 2))
    assert (table.labels, table.names, len(table.y)) == (("p", "q"), ("a=v",), 240)


@pytest.mark.parametrize("quotes", [('"great', 'screen 15"'), ('"great', "fine"), ('"great', '"poor')])
def test_stray_quotes_between_tabs_are_text(write, quotes):
    notes = [quotes[0], *["ok"] * 40, quotes[1], "ok"]
    path = write("note\ty\n" + "".join(f"{note}\t{row}\n" for row, note in enumerate(notes)))
    table = read(path)
    assert table.y.tolist() == [*range(43)]
    assert encode(table.encoding, path, keep="note").kept["note"] == notes


@pytest.mark.parametrize("sep", [",", "\t"])
def test_a_quoted_cell_may_still_span_lines(write, sep):
    table = read(write(f"y{sep}note\n" + f'1{sep}"first:\n2, second"\n2{sep}plain\n' * 30))
    assert table.y.tolist() == [1, 2] * 30


def test_bad_rows_are_refused_or_dropped_and_counted(write):
    good = [f"{row % 5},1,{row % 3}\n" for row in range(80)]
    bad = ["1,1\n", "1,1,1,1\n", "1,0,2\n", "1,-1,0\n", "oops,1,1\n", "inf,1,1\n"]
    for row in bad[:5]:
        with pytest.raises(InputError, match=r'row 41 .*bad_rows="drop"'):
            read(write("".join(["x,t,y\n", *good[:40], row, *good[40:]])), exposure="t")
    table = read(write("".join(["x,t,y\n", *good[:40], *bad, *good[40:]])), exposure="t", bad_rows="drop")
    assert (table.column("x"), table.y.tolist()) == ([*range(5)] * 16, [row % 3 for row in range(80)])
    for reason in ("too few or too many cells", "a cell that can't be read", "an impossible weight"):
        assert f"Left out 2 rows with {reason}" in table.notes
    with pytest.raises(InputError, match="would leave out most of the table"):
        read(write("".join(["x,t,y\n", *good[:3], *["1,0,2\n"] * 9])), exposure="t", bad_rows="drop")


def test_a_merged_cell_fills_what_it_covers_but_a_title_stays_a_title(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Results"], ["group", "sizes", None, "y"], [None, "a", "b"], ["A", 1, 2, 3], [None, 4, None, 5]]
    for row in [[], *rows, ["B", 6, 7, 8], [None, 9, 1, 2], [None, 3, 5, 7], ["Total", None, 19, 25], ["Source: us"]]:
        book.active.append([None, *row])
    for cells in ("B2:E2", "B3:B4", "C3:D3", "E3:E4", "B5:B6", "C6:D6", "B7:B9", "B10:C10", "B11:E11"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    table = read(tmp_path / "book.xlsx")
    assert table.names == ("a", "b", "group=A")
    assert table.X.tolist() == [[1, 2, 1], [4, 4, 1], [6, 7, 0], [9, 1, 0], [3, 5, 0]]
