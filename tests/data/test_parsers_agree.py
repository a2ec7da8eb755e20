"""A file must read the same whether it is small, for the csv module, or large, for Arrow."""

import random

from data.reading import read

from gradfit.data.readers import delimited
from gradfit.errors import InputError

ODD_CELLS = [
    *("", " ", "NA", "Na", " NA ", "nan", "-nan", "-nan(ind)", "?", "null", "inf", "-Infinity", "1e400", "1e-400"),
    *("0x10", "1_000", "+5", "+.5", "5.", "1E+5", "1d5", "1e", "--5", "-", "-0", "007", "9007199254740993", "true"),
    *(" 5", "5 ", "\t5", "\xa05", "\uff15", "\u22125", "1,5", "1.5", "1,234", "1.234,5", "#N/A", "2024-01-01", "12:30"),
    *('"', ' "5" ', '"5"', '"5"x', '5"', '""', '"a""b"', '"a\nb"', '"a,b"', '"a;b"', '"x\n,,\ny"', "\\", "5\0", "\x0c"),
]


def random_file(rng):
    sep = rng.choice(",,;\t| ")
    mark = rng.choice(".,") if sep in ";\t" else "."
    makers = [
        lambda: f"{rng.gauss(0, 9):.2f}".replace(".", mark),
        lambda: str(rng.randrange(9)) if rng.random() < 0.9 else "NA",
        lambda: rng.choice(["a", "b", '"c d"']),
        lambda: f"2024-01-{rng.randrange(1, 29):02}",
    ]
    columns = [makers[0], *rng.choices(makers, k=rng.randrange(4))]
    rows = [[make() for make in columns] for _ in range(70)]
    rng.choice(rows)[rng.randrange(len(columns))] = rng.choice(ODD_CELLS)
    ending = sep * (rng.random() < 0.15)
    lines = [sep.join(row) + ending for row in [["y", "a", "b", "c"][: len(columns)], *rows]]
    if rng.random() < 0.5:
        blank = sep.join([rng.choice(["", " ", '""', "\xa0", "\u3000", "NA"])] * rng.choice([1, len(columns), 7]))
        lines.insert(rng.randrange(1, len(lines)), blank)
    return rng.choice(["\n", "\r\n", "\r"]).join(lines)


def outcome(path):
    try:
        data = read(path)
    except InputError:
        return None
    return data.names, data.notes, data.X.tolist(), data.y.tolist()


def test_both_parsers_give_the_same_rows_and_notes(write, monkeypatch):
    accepted = 0
    for seed in range(150):
        text = random_file(random.Random(seed))
        path = write(text)
        whole = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "PIECE", 256)
            assert outcome(path) == whole, text
        accepted += whole is not None
    assert 50 < accepted < 140
