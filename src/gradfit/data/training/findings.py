"""What a scan learns about a table besides its values, and the notes that say so. The findings of parts merge."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from gradfit.data.training.levels import LevelSketch
from gradfit.data.types import dates
from gradfit.data.types.cells import Batch, Omission
from gradfit.data.types.styles import Style
from gradfit.errors import InputError, WarningNote
from gradfit.output.wording import counted, in_flags, listed, named, option, shown


@dataclass
class Findings:
    """All but the first three are by column.

    rows:        how many were kept.
    left_out:    for each reason, how many rows were not, and where the first is.
    styles:      for every column that has numbers, how they are written.
    years:       the first and last year of a column's dates.
    short_years: the years that were written with two digits, as they were read.
    ordered:     an ordered categorical's levels, from the lowest.
    sketches:    for the columns with too many levels to keep. ``examples`` has a few of those levels.
    gap_words:   whether text has empty cells ("") and cells that say NA, both of which were taken as missing.
    padded:      digits that are read as levels for their leading zeros.
    sentinels, codes: see ``coded_numbers``.
    """

    rows: int = 0
    left_out: dict[Omission, tuple[int, str]] = field(default_factory=dict)
    reader_notes: list[str] = field(default_factory=list)
    styles: dict[str, Style] = field(default_factory=dict)
    years: dict[str, tuple[int, int]] = field(default_factory=dict)
    short_years: dict[str, set[int]] = field(default_factory=dict)
    ordered: dict[str, tuple[str, ...]] = field(default_factory=dict)
    sketches: dict[str, LevelSketch] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)
    gap_words: dict[str, set[str]] = field(default_factory=dict)
    padded: set[str] = field(default_factory=set)
    sentinels: dict[str, set[float]] = field(default_factory=dict)
    codes: list[str] = field(default_factory=list)

    def add_batch(self, batch: Batch, kept: int) -> None:
        self.rows += kept
        self._count(batch.left_out)
        self.reader_notes += batch.notes

    def absorb(self, later: Findings) -> None:
        """Take in those of a later part of the table."""
        self.rows += later.rows
        self._count(later.left_out)
        self.reader_notes += later.reader_notes
        for name, style in later.styles.items():
            self.styles[name] = _common_style(name, self.styles.get(name, style), style)
        for name, (first, last) in later.years.items():
            self.years[name] = min(first, *self.years.get(name, (first,))), max(last, *self.years.get(name, (last,)))
        for name, years in later.short_years.items():
            self.short_years.setdefault(name, set()).update(years)
        for name, sketch in later.sketches.items():
            self.sketches.setdefault(name, LevelSketch()).absorb(sketch)
        for name, words in later.gap_words.items():
            self.gap_words.setdefault(name, set()).update(words)
        for name, values in later.sentinels.items():
            self.sentinels.setdefault(name, set()).update(values)
        self.ordered = later.ordered | self.ordered
        self.examples = later.examples | self.examples
        self.padded |= later.padded
        self.codes = list(dict.fromkeys([*self.codes, *later.codes]))

    def _count(self, left_out: dict[Omission, tuple[int, str]]) -> None:
        for reason, (count, where) in left_out.items():
            earlier, first = self.left_out.get(reason, (0, where))
            self.left_out[reason] = earlier + count, first

    def stored_styles(self) -> dict[str, str]:
        """What a model keeps in order to read new rows alike: ``Converter.usual_styles``."""
        windows = {name: str(dates.window_round(*years)) for name, years in self.years.items()}
        return windows | {name: str(style) for name, style in self.styles.items() if any(style)}

    def check(self) -> None:
        """Refuse what only the whole table shows to be wrong."""
        bad = {reason: found for reason, found in self.left_out.items() if reason.is_bad_row}
        if sum(count for count, _ in bad.values()) > self.rows:
            raise InputError(
                f"{option('bad_rows', 'drop')} would leave out most of the table: {'; '.join(_described(bad))}. "
                "Fit without it to see what is wrong."
            )
        for name, years in self.short_years.items():
            start = dates.find_window(years)
            if any(dates.in_window(start, year) != year for year in years):
                raise InputError(
                    f"The two-digit years of {shown(name)} suggest different centuries in different parts of the "
                    "table. Write them with four digits."
                )

    def notes(self, features: Iterable[str], target: str) -> list[str]:
        notes = [f"Left out {rows}." for rows in _described(self.left_out)] + [*dict.fromkeys(self.reader_notes)][:3]
        if styled := [f"{shown(name)} (written {shown(style)})" for name, style in self.styles.items() if any(style)]:
            notes.append(f"Read as numbers, in the units written: {listed(styled)}.")
        notes += [
            f"Read the two-digit years of {shown(name)} as {min(years)} to {max(years)}."
            for name, years in self.short_years.items()
        ]
        if padded := [name for name in (target, *features) if name in self.padded]:
            notes.append(f"Read as codes, because of leading zeros: {named(padded)}. For numbers, save them without.")
        if self.sentinels:
            values = sorted(set().union(*self.sentinels.values()))
            markers = [f"{value:.15g}" for value in values]
            flag = " ".join(option("na", marker) for marker in markers)
            if len(markers) > 1 and not in_flags.get():
                flag = f"na=[{', '.join(markers)}]"
            notes.append(
                WarningNote(
                    f"In {named([*self.sentinels])}, {listed(markers)} is repeated and lies far from the other values. "
                    f"If it means missing, pass {flag}."
                )
            )
        if self.codes:
            notes.append(
                WarningNote(
                    f"Fitted as quantities, though they look like codes: {named(self.codes)}. If they name groups, "
                    f"pass them to {option('categorical')}. If they are quantities, list them in {option('features')}."
                )
            )
        return notes


def _described(left_out: dict[Omission, tuple[int, str]]) -> list[str]:
    return [
        f"{counted(count, 'row')} {reason.value} ({'the first is ' * (count > 1)}{where})"
        for reason in Omission
        for count, where in [left_out.get(reason, (0, ""))]
        if count
    ]


def _common_style(name: str, one: Style, other: Style) -> Style:
    if one.unit != other.unit:
        raise InputError(
            f"Column {shown(name)} is written like {shown(one)} in some parts of the table, and like {shown(other)} in "
            "others. Write it in one style, with one unit."
        )
    return one._replace(group=one.group or other.group, negative=one.negative or other.negative)
