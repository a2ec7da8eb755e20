import bz2
import csv
import gzip
import io
import lzma
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from data.reading import encode, read

from gradfit.data import input_paths, is_table
from gradfit.errors import InputError

pytestmark = pytest.mark.usefixtures("either_parser")

ROWS = [(i * 0.25 - 3, ["red", "red", "dark blue"][i % 3], i % 7, i * 1.5) for i in range(60)]
BODY = "".join(f"{size},{colour},{n},{y}\n" for size, colour, n, y in ROWS)
HEADER = "size,colour,n,y\n"
CLEAN = HEADER + BODY
EXPECTED = [[size, n, colour == "dark blue"] for size, colour, n, _ in ROWS]
SEMICOLONS = CLEAN.replace(",", ";")
QUOTED = re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN)

SPELLINGS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal comma": SEMICOLONS.replace(".", ","),
    "quoted decimal comma": QUOTED.replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": "  " + CLEAN.replace("dark blue", '"dark blue"').replace(",", "  \t ").replace("\n", " \n  "),
    "BOM": "\ufeff" + CLEAN,
    "BOM before a quote": "\ufeff" + QUOTED,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("5\n", "5\r\n"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("0\n", "0\n\n") + "\n  \n",
    "separator rows": ",,,\n" + CLEAN.replace("30.0\n", "30.0\n,,,\n , ,,\n,\n") + ",,,\n" * 100,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "leading separator": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces round values": CLEAN.replace(",", " , "),
    "no-break spaces": CLEAN.replace(",", ",\xa0"),
    "quotes": QUOTED,
    "spaces round quotes": QUOTED.replace(",", " ,  "),
    "title": "Sales, by colour\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "labels and values above": "Report;Sales\nYear;2024\n\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "remarks": "# made by hand\n# a, b, c, d\n" + CLEAN,
    "header as a remark": "# " + CLEAN,
    "as NumPy saves it": "# " + CLEAN.replace("dark blue", '"dark blue"').replace(",", " "),
    "minus sign": CLEAN.replace("-", "−"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(write, spelling):
    table = read(write(SPELLINGS[spelling]))
    assert table.names == ("size", "n", "colour=dark blue")
    assert table.X.tolist() == EXPECTED
    assert table.y.tolist() == [row[3] for row in ROWS]
    assert "Dropped" not in table.notes
    rows = encode(read(write(CLEAN)).encoding, write(SPELLINGS[spelling]))
    assert rows.X[~np.array(rows.unusable)].tolist() == EXPECTED


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_header_is_found_when_the_target_is_given_by_position(write, spelling):
    assert read(write(SPELLINGS[spelling]), 5 if spelling == "leading separator" else 4).X.tolist() == EXPECTED


@pytest.mark.parametrize("encoding", ["gbk", "big5", "utf-16"])
def test_other_encodings_are_named_and_never_guessed(write, encoding):
    path = write(CLEAN.replace("size", "大小").encode(encoding))
    with pytest.raises(InputError, match="encoding="):
        read(path)
    assert read(path, encoding=encoding).column("大小") == [row[0] for row in ROWS]


def test_a_bad_byte_far_into_the_file_names_the_flag(write):
    with pytest.raises(InputError, match="encoding="):
        read(write(CLEAN.encode() + b"1,caf\xe9,1,1\n"))


def test_without_a_header_columns_go_by_position(write):
    table = read(write(BODY), 4)
    assert table.names == ("column1", "column3", "column2=dark blue")
    assert table.X.tolist() == EXPECTED


def test_a_name_wins_over_a_position(write):
    path = write("place,0,1,2\n2020-01-01,5,6,7\n2020-01-02,8,9,4\n")
    assert read(path, "1").y.tolist() == read(path, 1).y.tolist() == [6, 9]
    assert read(path, 4).y.tolist() == [7, 4]
    assert read(write("1950,1960\n3,4\n5,6\n"), "1960").y.tolist() == [4, 6]


def test_the_header_that_pandas_gives_unnamed_columns_is_no_row(write):
    table = read(write("0,1,2\n" + "".join(f"{i}.5,{i}.25,{i}.0\n" for i in range(8))), "2")
    assert table.y.tolist() == list(range(8))


def test_a_doubtful_first_row_asks_for_the_flag(write):
    path = write("7,oops,3\n1,2,3\n4,5,6\n")
    with pytest.raises(InputError, match="header=True or header=False"):
        read(path, 3)
    assert read(path, "oops").y.tolist() == [2, 5]
    assert read(path, 3, header=False, na="oops").y.tolist() == [3, 6]
    assert read(write("10,20\n1,2\n3,4\n"), "20", header=True).y.tolist() == [2, 4]


def test_rows_above_a_header_are_never_dropped_unasked(write):
    path = write("1,2\n3,4\nx,y\n5,6\n7,8\n9,1\n")
    with pytest.raises(InputError, match="skip="):
        read(path)
    assert read(path, skip=2).y.tolist() == [6, 8, 1]


def test_names_match_in_any_case_and_spacing(write):
    table = read(write("Floor Area,Y ,other\n1,2,0\n3,5,0\n"), features="floor_area")
    assert (table.names, table.target) == (("Floor Area",), "Y")


def test_an_unknown_column_is_named_with_a_suggestion(write):
    with pytest.raises(InputError, match=r"no column 'color'\. Did you mean 'colour'"):
        read(write(CLEAN), exclude="n,color")
    with pytest.raises(InputError, match="Positions run from 1 to 4"):
        read(write(CLEAN), 0)


def test_repeated_names_are_told_apart(write):
    path = write("x,x,y\n1,2,3\n4,5,7\n")
    assert read(path).names == ("x (column 1)", "x (column 2)")
    with pytest.raises(InputError, match=r"'x \(column 1\)' or 'x \(column 2\)'"):
        read(path, "x")


def test_an_unnamed_index_is_left_out(write):
    table = read(write(",x,y\n0,5,1\n1,7,2\n2,8,4\n"))
    assert table.names == ("x",)
    assert "row labels" in table.notes


def test_a_fraction_after_many_integers_is_kept(write):
    assert read(write("x,y\n" + "1,2\n" * 3000 + "2.7,3\n")).X[-1, 0] == 2.7


def test_a_row_that_starts_with_a_hash_is_a_row(write):
    assert read(write("tag,y\n" + "a,1\nb,2\n" * 50 + "#1,3\n")).column("tag=#1")[-1] == 1


@pytest.mark.parametrize("row", ["1,234.5,red,1,2", "1,red,2", "Smith"])
def test_a_row_of_another_length_is_named(write, row):
    with pytest.raises(InputError, match=r"row 61 \(line 62\) has \d cells? where the table has 4"):
        read(write(CLEAN + row + "\n"))


def test_a_header_shorter_than_its_rows_is_no_title(write):
    with pytest.raises(InputError, match=r"row 1 .* has 4 cells where the table has 2"):
        read(write("x,y\n1,5,2,5\n3,5,4,5\n6,5,7,5\n"))


@pytest.mark.parametrize(
    "cell", ["oops", "#DIV/0!", "1,234.5", "1,234", "12%", "$5", "1_000", "0x10", "+-1", "2,5", "10²"]
)
def test_a_stray_cell_in_the_last_row_is_named(write, cell):
    with pytest.raises(InputError, match=rf"row 61 \(line 62\), column 'size': '{re.escape(cell)}' is"):
        read(write(CLEAN + f'"{cell}",red,1,2\n'))


def test_lines_are_counted_through_titles_gaps_and_quoted_newlines(write):
    text = "Title\n\n" + CLEAN.replace("-3.0,red", '-3.0,"r\ned"') + "\n" + BODY + "inf,red,1,1\n"
    with pytest.raises(InputError, match=r"row 121 \(line 126\), column 'size': 'inf' is infinite"):
        read(write(text))


@pytest.mark.parametrize("text", ["x;y\n1.234;1\n2.500;2\n", "x;y\n1,234;1\n2,500;2\n"])
def test_marks_that_may_group_thousands_need_the_flag(write, text):
    with pytest.raises(InputError, match=r"ambiguous.*decimal="):
        read(write(text))
    assert read(write(text), decimal=text[5]).column("x") == [1.234, 2.5]


def test_a_point_among_decimal_commas_is_refused(write):
    with pytest.raises(InputError, match=r"'1.234' is not a number"):
        read(write(SEMICOLONS.replace(".", ",") + "1.234;red;1;2\n"))


@pytest.mark.parametrize("rest", ["", '2,"red",1,1\n', '2,15",1,1\n'])
def test_a_stray_quote_never_swallows_rows(write, rest):
    table = read(write(CLEAN + '1,"red,1,2\n' + BODY + rest), categorical="colour")
    assert table.y.tolist() == [*(row[3] for row in ROWS), 2, *(row[3] for row in ROWS), *[1] * bool(rest)]
    assert table.column('colour="red')[60] == 1


def test_an_unclosed_quote_in_what_is_no_row_is_refused(write):
    with pytest.raises(InputError, match="quote that is never closed"):
        read(write(CLEAN + '1,"red, or pink,1,2\n' + BODY))


def test_any_text_survives_quoting(write):
    rng = random.Random(0)
    cells = ["".join(rng.choices('ab,"\n ;é', k=rng.randint(1, 9))) + "z" for _ in range(300)]
    out = io.StringIO()
    csv.writer(out).writerows([["x", "note", "y"], *([i, cell, i % 3] for i, cell in enumerate(cells))])
    path = write(out.getvalue() + '300,5" disk,1\n')
    rows = encode(read(path, features="x").encoding, path, keep="note")
    assert rows.kept["note"] == [*cells, '5" disk']
    assert rows.X[:, 0].tolist() == list(range(301))


def test_codes_keep_their_zeros_in_a_stretch_of_digits(write):
    path = write("code,y\n" + ",1\n" * 60 + "ab,1\ncd,2\n" * 200 + "007,3\n" * 150)
    assert sum(read(path).column("code=007")) == 150


def test_a_path_is_taken_literally(write):
    write("x,y\n1,1\n2,1\n", "y=5/data1.csv")
    assert read(write("x,y\n1,2\n2,3\n", "y=5/data[1].csv")).y.tolist() == [2, 3]


def test_files_of_a_glob_match_by_name_and_keep_their_order(write, tmp_path):
    paths = [write("x,y\n1,2\n", "part2.csv"), write("Y;X\n4;3,5\n", "part10.csv"), write("x,y\n", "part11.csv")]
    table = read(tmp_path / "part*.csv")
    assert (table.column("x"), table.y.tolist()) == ([1, 3.5], [2, 4])
    assert input_paths(str(tmp_path / "part*.csv")) == paths
    with pytest.raises(InputError, match=r"other\.csv has no column 'x'"):
        read([paths[0], write("z,y\n1,2\n", "other.csv")])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SPELLINGS["gzip"])))
    assert read("-").X.tolist() == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "has no rows"),
        (SPELLINGS["gzip"][:-40], "Can't read"),
        (SPELLINGS["xz"][:30] + bytes(50), "Can't read"),
        (b"PAR1 and no more", "not a readable Parquet"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        ('{\n "kind": "gradfit model",\n "format": 1\n}', "holds JSON"),
        ('[{"x": 1, "y": 2}]', "holds JSON"),
        (b"\x89PNG\r\n\x1a\n", "not UTF-8"),
    ],
)
def test_a_broken_file_says_how(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_bzip2_of_any_block_size(write):
    assert read(write(bz2.compress(CLEAN.encode(), 1))).X.tolist() == EXPECTED


@pytest.mark.parametrize("row", ["{0},5 {1} 7,25", "{0},5;New York;big", '{0},5 "a, b" {1}', "{0},5\t{1}"])
def test_a_decimal_comma_is_not_taken_for_the_separator(write, row):
    text = "".join(row.format(i, i % 2).replace("big", ["big", "small"][i % 2]) + "\n" for i in range(40))
    assert read(write(text), 1).y.tolist() == [i + 0.5 for i in range(40)]


def test_commas_between_whole_numbers_separate_them(write):
    assert read(write("My two columns\n" + "".join(f"{i},{i % 3}\n" for i in range(40))), 1).y.tolist() == [*range(40)]


@pytest.mark.parametrize("target", ["1900", 2])
def test_a_header_of_years_with_gaps(write, target):
    data = read(write("row,1850,1860,1880,1900,2011\n" + "".join(f"{i},1,{i},3,4,5\n" for i in range(9))), target)
    assert len(data.y) == 9 and "2011" in data.names


def test_the_row_numbers_of_r_have_no_heading(write):
    data = read(write('"x" "y"\n' + "".join(f'"{i + 1}" {i % 3} {i}.5\n' for i in range(40))))
    assert data.names == ("x",) and data.y.tolist() == [i + 0.5 for i in range(40)]


def test_a_lone_column_keeps_its_decimal_commas_and_its_gaps(write):
    encoding = read(write("x,y\n1,2\n2,5\n")).encoding
    rows = encode(encoding, write("x\n" + "1,5\n\n2,25\n" * 40 + "\n"))
    assert rows.X[:, 0].tolist() == [1.5, 0, 2.25] * 40 and rows.unusable == [False, True, False] * 40


def test_a_row_past_the_limit_of_columns(write):
    with pytest.raises(InputError, match="limit for a table is 200,000"):
        read(write("1," * 210_000))


def test_a_wrong_path_says_how(tmp_path):
    for path, message in [(tmp_path, "is a folder"), (tmp_path / "a.csv", "No such"), (tmp_path / "*.csv", "matches")]:
        with pytest.raises(InputError, match=message):
            read(path)


def test_damaged_text_never_gives_a_traceback(write):
    rng = random.Random(1)
    outcomes = set()
    for _ in range(150):
        text = list(rng.choice([CLEAN, QUOTED, SEMICOLONS, SPELLINGS["runs of spaces"]])[: rng.choice([9, 40, 700])])
        for _ in range(rng.randint(1, 4)):
            text[rng.randrange(len(text))] = rng.choice(['"', ",", "\n", "", " ", "\0", "#", ":", "\t", "1/2/3"])
        try:
            outcomes.add(read(write("".join(text)), rng.choice(["y", 1])).source.rows > 0)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_arrays_are_not_tables():
    assert not any(map(is_table, [np.eye(2), [[1, 2]], [], None, [1.0]]))


def test_a_small_numeric_file_loads_no_heavy_library(examples):
    script = (
        "import sys; from gradfit.data import *\n"
        "with read_dataset(sys.argv[1], Roles('Y'), ReadOptions()) as d: print(d.source.rows, *sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script, examples / "diabetes.csv"], capture_output=True, text=True)
    assert run.stdout.startswith("442 ")
    assert not {"pyarrow", "pandas", "scipy", "narwhals", "psutil"} & set(run.stdout.split())
