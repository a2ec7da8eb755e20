import datetime
import math

import numpy as np
import pytest
from data.reading import arrays, encode, read

from gradfit.data.training import scan
from gradfit.errors import InputError

SHOP = "size,town,y\n1,Oslo,1\n2,Rome,2\n,Rome,3\n6,?,4\n3,Rome,\n4,Bern,6\n5,Rome,7\n"


def column(cells):
    return "x,y\n" + "".join(f'"{cell}",{row}\n' for row, cell in enumerate(cells))


def days(*date):
    return (datetime.datetime(*date) - datetime.datetime(1970, 1, 1)).total_seconds() / 86400


def test_text_becomes_indicators_against_the_commonest_level(write):
    table = read(write(SHOP))
    assert table.names == ("size", "town=Bern", "town=Oslo", "town=(missing)")
    assert table.X.tolist() == [[1, 0, 1, 0], [2, 0, 0, 0], [6, 0, 0, 1], [4, 1, 0, 0], [5, 0, 0, 0]]
    assert next(table.source.visit()).sparse.nnz == 3
    assert "Dropped 2 of 7 rows: missing 'y' in 1, 'size' in 1" in table.notes


def test_without_an_intercept_the_first_category_keeps_every_level(write):
    table = read(write("a,b,y\np,r,1\np,r,2\nq,s,3\n"), intercept=False)
    assert table.names == ("a=p", "a=q", "b=s")
    assert encode(table.encoding, write("a,b\nnew,r\n")).X.tolist() == [[0.5, 0.5, 0]]


def test_rare_levels_are_pooled_and_take_the_unseen(write):
    table = read(write(SHOP), min_count=2)
    assert table.column("town=(other)") == [1, 0, 1, 1, 0]
    rows = encode(table.encoding, write("town,size\nOslo,1\nLima,1\nRome,1\n"))
    assert (rows.X[:, 1].tolist(), rows.unseen) == ([1, 1, 0], {"town": 1})


def test_codes_can_be_made_categorical_however_they_are_spelled(write):
    table = read(write(column(["10", "2", "2.0", "1", "02134"])), categorical="x")
    assert table.names == ("x=1", "x=10", "x=02134")
    assert encode(table.encoding, write(column(["10.0", "2134", "2"]))).X.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_case_separates_levels_only_where_training_did(write):
    table = read(write(column(["aa", "aa", "Aa", "b"])))
    assert table.names == ("x=Aa", "x=b")
    assert "stay apart" in table.notes
    rows = encode(table.encoding, write(column(["B", "AA"])))
    assert (rows.X.tolist(), rows.unseen) == ([[0, 1], [1 / 3, 1 / 3]], {"x": 1})


def test_a_word_typed_in_several_ways_is_one_level(write):
    path = write(column(["No", "No", "no", "NO", "Yes", "Yes", "yes.", "Ｙｅｓ", "No"]))
    table = read(path)
    assert (table.names, table.X[:, 0].tolist()) == (("x=Yes",), [0, 0, 0, 0, 1, 1, 1, 1, 0])
    assert "Taken as one level of 'x': 'No' and" in table.notes
    assert read(path, "x").labels == ("No", "Yes")
    assert len(read(path, categorical="x").names) == 5
    assert len(read(write(column(["AABB", "AaBb", "aabb"] * 2))).names) == 2


def test_a_level_with_a_reserved_name_stays_apart(write):
    assert len(set(read(write(column(["a", "a", "(missing)", ""]))).names)) == 2


def test_identifiers_are_left_out_unless_asked_for(write):
    path = write("id,x,y\n" + "".join(f"{i if i % 3 else f'T-{i}'},{i % 4},{i}\n" for i in range(90)))
    table = read(path)
    assert table.names == ("x",)
    assert "Left out as identifiers: 'id'" in table.notes
    assert len(read(path, categorical="id").names) == 90


def test_too_many_levels_are_refused_or_taken_for_identifiers(write, monkeypatch):
    monkeypatch.setattr(scan, "MAX_LEVELS", 50_000)
    path = write("id,x,y\n" + "".join(f"u{i},{i % 3},1\n" for i in range(51_000)))
    assert read(path).names == ("x",)
    with pytest.raises(InputError, match="'id' has at least 51,000 levels, and the limit is 50,000"):
        read(path, categorical="id")


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "0", "1", "yes"],
        ["NR"] * 20 + ["0.2", "1.4", "3"],
        ["$1", "€2", "$1"],
        ["5%", "0.07", "5%"],
        [f"{i} kg" for i in range(12)] * 5 + ["300 g"],
        ["1,000", "2500", "12"],
        ["1.234.567,5", "12,34,567", "1 234", "(5)"],
    ],
)
def test_numbers_never_silently_become_a_category(write, cells):
    with pytest.raises(InputError, match=r"row \d+ .*column 'x'"):
        read(write(column(cells)))


def test_numbers_after_a_long_run_of_words_are_noticed(write, in_pieces):
    with pytest.raises(InputError, match=r"row 1 .*'pending' is not a number"):
        read(write(column(["pending"] * 100 + list(range(30)))))


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["36 months", "60 months"],
        ["10-19", "20-29"],
        ["192.168.10.5", "192.168.100.7"],
        ["1.2.3", "1.2.4"],
        ["0", "lo", "hi"],
    ],
)
def test_levels_may_hold_digits(write, cells):
    assert len(read(write(column(cells * 4))).names) == len(cells) - 1


def test_columns_that_start_empty(write, in_pieces):
    table = read(write("a,b,c,y\n" + ",,,1\n" * 200 + "2,u,,1\n4,v,,1\n"), missing="mean")
    assert table.names == ("a", "a=(missing)", "b=u", "b=v")
    assert table.X[[0, -1]].tolist() == [[3, 1, 0, 0], [4, 0, 0, 1]]
    assert "Left out as empty: 'c'" in table.notes


def test_missing_markers(write, either_parser):
    cells = ["", "NA", "N/A", "NaN", "null", "?", "NULL", "-200", "-200.0", "gone"]
    assert read(write(column([1.5] * 50 + cells)), na=[-200, "gone"]).source.rows == 50


def test_losing_most_rows_is_an_error_unless_asked_for(write):
    path = write(column(["1", "", "", "", "2"]))
    with pytest.raises(InputError, match=r"3 of 5 rows .* 'x' in 3"):
        read(path)
    assert read(path, missing="drop").source.rows == 2


def test_the_mean_fills_gaps_in_training_and_prediction(write):
    table = read(write("a,b,w,y\n1,5,3,1\n,6,1,2\n5,7,1,3\n"), missing="mean", weights="w")
    assert table.names == ("a", "b", "a=(missing)")
    assert table.X.tolist() == [[1, 5, 0], [2, 6, 1], [5, 7, 0]]
    rows = encode(table.encoding, write("a,b\n,1\n1,NA\n"))
    assert rows.X.tolist() == [[2, 1, 1], [1, 5.6, 0]]
    assert (rows.unusable, rows.filled) == ([False, False], {"a": 1, "b": 1})


@pytest.mark.parametrize(
    ("cells", "kind", "labels", "y"),
    [
        (["yes", "no", " yes"], None, ("no", "yes"), [1, 0, 1]),
        (["TRUE", "false", "True"], None, (False, True), [1, 0, 1]),
        (["TRUE", "false", "True"], "numbers", None, [1, 0, 1]),
        (["-1", "1", "1"], "labels", None, [-1, 1, 1]),
    ],
)
def test_targets(write, cells, kind, labels, y):
    table = read(write(column(cells)), "x", target_kind=kind)
    assert (table.labels, table.y.tolist()) == (labels, y)


def test_categorical_codes_are_labels_in_numeric_order(write):
    table = read(write(column([10, 2, 2])), "x", categorical="x")
    assert (table.labels, table.y.tolist()) == ((2, 10), [1, 0, 0])


def test_unusable_targets(write):
    with pytest.raises(InputError, match=r"row 1 .*'a' is not a number"):
        read(write(column("abab")), "x", target_kind="numbers")
    with pytest.raises(InputError, match="too many to be classes"):
        read(write(column(f"name {i}x" for i in range(30))), "x")
    with pytest.raises(InputError, match="missing in every row"):
        read(write(column(["", "NA"])), "x")
    with pytest.raises(InputError, match="target=: one of 'x', 'y'"):
        read(write(column([1, 2])), None)
    with pytest.raises(InputError, match="is the target"):
        read(write(column([1, 2])), features="x,y")


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y年%m月%d日",
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M:%S", " %I:%M %p"])
def test_dates_in_any_spelling_even_if_only_the_last_shows_the_order(write, either_parser, pattern, clock):
    moments = [(2024, 3, 1 + i % 12, *(17, 30) * bool(clock)) for i in range(40)] + [(2024, 3, 25)]
    path = write(column(datetime.datetime(*moment).strftime(pattern + clock) for moment in moments))
    assert read(path).column("x") == [days(*moment) for moment in moments]


def test_time_zones_are_taken_to_utc(write):
    cells = ["2024-01-01T12:00:00Z", "2024-01-01 17:30+05:30", "2024/01/01 07:00 -0500", "2024-01-01 12:00:00 UTC"]
    assert read(write(column(cells))).column("x") == [days(2024, 1, 1, 12)] * 4


def test_ambiguous_dates_need_the_flag_which_the_model_remembers(write):
    path = write(column(["01/02/2024", "03/02/2024"]))
    with pytest.raises(InputError, match=r"row 1 .*'01/02/2024' is ambiguous.*%d/%m/%Y.* or .*%m/%d/%Y"):
        read(path)
    assert read(path, date_format="%m/%d/%Y").column("x") == [days(2024, 1, 2), days(2024, 3, 2)]
    encoding = read(write(column(["25/02/2024", "03/02/2024"]))).encoding
    assert encode(encoding, write(column(["01/02/2024", "2024-05-06"]))).X[:, 0].tolist() == [
        days(2024, 2, 1),
        days(2024, 5, 6),
    ]


@pytest.mark.parametrize("last", ["02/25/2024", "31/02/2024", "soon"])
def test_a_cell_that_is_no_date_is_named(write, last):
    with pytest.raises(InputError, match=f"row 3 .*'{last}' is not a date"):
        read(write(column(["25/02/2024", "26/02/2024", last])))


def test_packed_dates_are_dates_on_request(write, either_parser):
    table = read(write(column([20240131, 20240201] * 30)), date_format="%Y%m%d")
    assert table.column("x")[:2] == [days(2024, 1, 31), days(2024, 2, 1)]
    assert table.y[-1] == 59


@pytest.mark.parametrize("cells", [["00:00", "18:30:00"], ["00.00.00", "18.30.00"], ["12:00 AM", "6:30 pm"]])
def test_times_of_day_are_hours(write, cells):
    assert read(write(column(cells))).column("x") == [0, 18.5]


def test_weights_offset_and_exposure(write):
    text = "x,w,o,e,y\n1,2,0.5,2,1\n2,1,0,0,0\n3,4,1,1,3\n"
    table = read(write(text), weights="w", offset="o", exposure="e")
    assert (table.names, table.exposure, table.weights.tolist()) == (("x",), True, [2, 4])
    assert table.offset.tolist() == [0.5 + math.log(2), 1]
    assert "zero exposure in 1" in table.notes
    assert encode(table.encoding, write(text)).offset.tolist() == [0.5 + math.log(2), -math.inf, 1]
    with pytest.raises(InputError, match="no column 'e', which is the model's exposure"):
        encode(table.encoding, write("x,o\n1,1\n"))


@pytest.mark.parametrize(
    ("role", "cell", "message"),
    [("weights", -1, "negative weight"), ("exposure", -1, "negative exposure"), ("exposure", 0, "zero exposure")],
)
def test_faults_are_named_by_the_files_own_row(write, role, cell, message):
    with pytest.raises(InputError, match=rf"row 3 \(line 4\), column 'v': '{cell}' is .*{message}"):
        read(write(f"x,v,y\n,1,1\n1,1,1\n2,{cell},1\n"), **{role: "v"})


def test_a_holdout_is_exact_and_teaches_the_encoding_nothing(write, request):
    path = write("x,g,y\n" + "".join(f"{i if i % 9 else ''},g{i // 2},{i}\n" for i in range(200)))
    options = {"holdout": 0.25, "categorical": "g", "missing": "mean"}
    table = read(path, **options)
    held = arrays(table.held_out)
    assert len(held.y) == 50
    assert sorted([*table.y, *held.y]) == list(range(200))
    assert table.encoding.fills["x"] == pytest.approx(np.mean([y for y in table.y if y % 9]))
    assert table.encoding.terms[1].width == len({y // 2 for y in table.y}) - 1
    assert read(path, seed=1, **options).y.tolist() != table.y.tolist()
    request.getfixturevalue("in_pieces")
    assert read(path, **options).y.tolist() == table.y.tolist()


def test_test_rows_are_encoded_as_the_training_rows_were(write):
    test = write("Y,g,x\nb,q,1\nnew,p,2\na,unseen,3\na,p,\n", "test.csv")
    table = read(write("x,g,y\n1,p,a\n2,p,b\n3,q,a\n"), test=test)
    held = arrays(table.held_out, table.encoding)
    assert (table.labels, held.X.tolist(), held.y.tolist()) == (("a", "b"), [[1, 1], [3, 0.5]], [1, 0])
    assert "Not scored: 2 held-out rows" in table.notes


def test_prediction_gives_a_row_for_every_row(write, either_parser):
    text = "ID,TOWN,Size\n" + "007,Oslo,1\n=1+1,Lima,2\n,,\n3,Rome,NA\n" * 30 + ",,\n" * 200
    rows = encode(read(write(SHOP)).encoding, write(text), keep="id")
    assert rows.unusable == [False, False, True, True] * 30
    assert rows.X[:2].tolist() == [[1, 0, 1, 0], [2, 0.25, 0.25, 0.25]]
    assert rows.kept == {"ID": ["007", "=1+1", "", "3"] * 30}
    assert (rows.unseen, rows.lacking) == ({"town": 30}, {"size": 30})


def test_prediction_names_a_missing_column_and_takes_an_empty_table(write):
    encoding = read(write(SHOP)).encoding
    with pytest.raises(InputError, match="no column 'town'"):
        encode(encoding, write("size,y\n1,2\n"))
    assert encode(encoding, write("size,town\n")).X.shape == (0, 4)


def test_a_model_without_a_header_reads_rows_with_or_without_the_target(write):
    encoding = read(write("1,2,3\n4,5,7\n"), 1).encoding
    assert encode(encoding, write("9,2,3\n")).X.tolist() == encode(encoding, write("2,3\n")).X.tolist() == [[2, 3]]
    with pytest.raises(InputError, match="needs all 3, or 2"):
        encode(encoding, write("1,2,3,4\n"))
