"""Saying what learning did with a table's rows and columns."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from gradfit.data.terms.encoding import Encoding
from gradfit.data.terms.expressions import (
    bare_column,
)
from gradfit.data.terms.factors import Number
from gradfit.data.terms.text import is_unspaced
from gradfit.data.training.categories import described
from gradfit.data.training.plan import Plan
from gradfit.data.training.scan import Scan
from gradfit.data.training.statistics import Counts
from gradfit.errors import InputError, WarningNote
from gradfit.output.wording import counted, in_flags, listed, option, shown

_UNITS = {"date": "days since 1970-01-01", "time": "hours"}
_ID = re.compile(r"(?i:(?:^|[\s_.])id)$|[a-z]I[dD]$")


def on_lost_rows(plan: Plan, counts: Counts, missing_option: str | None) -> list[str]:
    """Losing rows that the caller wouldn't expect to lose is an error, and not a note."""
    missing, undefined, unexposed = (
        {name: rows for (kind, name), rows in (+counts.faults).most_common() if kind == wanted}
        for wanted in ("missing", "undefined", "unexposed")
    )
    if undefined and not plan.drops_bad_rows:
        name, rows = next(iter(undefined.items()))
        raise InputError(
            f"In the formula, {shown(name)} has no finite value in {counted(rows, 'row')}, as with the log of 0 or "
            f"of a negative number. Change the term, or leave those rows out with {option('bad_rows', 'drop')}."
        )
    causes, valueless = (listed([f"{shown(name)} in {n:,}" for name, n in by.items()]) for by in (missing, undefined))
    reasons = [f"missing {causes}"] * bool(causes) + [f"no finite value of {valueless}"] * bool(valueless)
    reasons += [f"zero exposure in {rows:,}" for rows in unexposed.values()]
    lost, otherwise = counts.offered - counts.used, sum(unexposed.values()) + sum(undefined.values())
    if not counts.used and not causes:
        raise InputError(
            f"No row is left to fit: {'; '.join(reasons)}."
            if undefined or not unexposed
            else f"The exposure {shown(plan.exposure)} is zero in every row."
        )
    if not counts.used or (lost - otherwise > counts.offered / 2 and missing_option is None):
        remedies = [f"fit the remaining rows with {option('missing', 'drop')}"] * bool(counts.used)
        if missing.keys() - set(plan.required):
            how = "of the formula" if plan.formula.text else f"with {option('exclude')}"
            remedies[:0] = [f"leave such a column out {how}", f"fill its gaps with {option('missing', 'mean')}"]
        remedy = f" {', or '.join(remedies).capitalize()}." if remedies else ""
        raise InputError(f"{lost:,} of {counts.offered:,} rows would be dropped for missing values: {causes}.{remedy}")
    return [f"Dropped {lost:,} of {counts.offered:,} rows: {'; '.join(reasons)}."] if lost else []


def on_terms(encoding: Encoding, scan: Scan, counts: Counts) -> list[str]:
    notes, kinds = [], scan.kinds
    numbers = [bare_column(factor.expression) for factor in encoding.factors if isinstance(factor, Number)]
    plain = list(filter(None, numbers))
    for kind, unit in _UNITS.items():
        if names := [shown(name) for name in plain if kinds[name] == kind]:
            notes.append(f"Counted in {unit}: {listed(names)}.")
    unremarked = [name for name in plain if kinds[name] == "number" and name not in scan.findings.codes]
    if ids := [shown(name) for name in unremarked if _ID.search(name)]:
        remedy = "C(...)" if encoding.formula else f"{option('exclude')} or {option('categorical')}"
        notes.append(f"Fitted as numbers, though named like ids: {listed(ids)}. For codes, use {remedy}.")
    if filled := [f"{shown(name)} in {rows:,}" for name in encoding.fills if (rows := counts.filled[name])]:
        notes.append(f"Filled with the mean, and marked by an indicator: {listed(filled)}.")
    against = {term.categories[0] for term in encoding.terms if term.reference}
    categories = dict.fromkeys(each for term in encoding.terms if not term.absorbed for each in term.categories)
    if categories:
        notes.append(f"Categories: {listed([described(each, each in against) for each in categories])}.")
    if texts := [f"{shown(term.name)} has {term.width:,}" for term in encoding.terms if term.text]:
        notes.append(f"Words and pairs of words, weighted by tf-idf: {listed(texts)}.")
    return notes


def are_sentences(cells: Sequence[str]) -> bool:
    """Names and addresses have few words in lower case, and in Chinese they are short."""
    words = sum(word[0].isalpha() and not word[0].isupper() for cell in cells for word in cell[:200].split())
    return words + sum(map(is_unspaced, "".join(cell[:40] for cell in cells))) / 3 >= 3 * max(len(cells), 1)


def on_sentences(plan: Plan, names: Sequence[str], left_out: bool) -> WarningNote:
    """It gives the formula that fits their words."""

    def quoted(name: str) -> str:
        return name if name.isidentifier() else f"`{name.replace('`', '``')}`"

    added = " + ".join(f"text({quoted(name)})" for name in names)
    if plan.formula.text:
        advice = f"write {added} in the formula"
    else:
        others = [quoted(name) for name in plan.features if name not in names] if plan.features_chosen else ["."]
        formula = f"{'' if 'target' in plan.arrays else quoted(plan.target)} ~ {' + '.join([*others, added])}".strip()
        advice = f"pass --formula {shlex.quote(formula)}" if in_flags.get() else f"pass formula={formula!r}"
        advice += f" in place of {option('features')}" * plan.features_chosen
    columns = listed([*map(shown, names)])
    done = f"Left out {columns}, as" if left_out else f"Took {columns} as a category, though"
    return WarningNote(f"{done} nearly every cell is a different sentence. To fit the words, {advice}.")
