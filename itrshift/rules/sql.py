"""A rule as one query, in the SQL that DuckDB and SQLite share.

The query reads cells as ``Rule.predict`` does, and makes the same additions in the same order.
"""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from itrshift.core.errors import InputError
from itrshift.data.labels import MISSING_TEXT, Label, label_key
from itrshift.data.schema import Covariate, Schema
from itrshift.data.tables import parse_numbers
from itrshift.rules.forms import Form, Points, Question, Term, only_arm
from itrshift.rules.policies import Leaf

# a + b + c nests. Both databases refuse a depth of 1,000.
_TERMS_IN_A_SUM = 200


def query(
    form: Form,
    schema: Schema,
    arms: Sequence[Label],
    missing_codes: Mapping[str, Sequence[Label]],
    table: str,
) -> str:
    """Select a table's rows with ``recommended`` added, and for a linear rule its scores."""
    source = ".".join(_quoted(part, '"') for part in table.split("."))
    cells = {c.name: _Cell(c, missing_codes.get(c.name, ())) for c in schema.covariates}
    labels = _labels(arms)
    if not isinstance(form, Points):
        return (
            f"SELECT t.*,\n  {_tree(form, cells, labels, '  ')} AS recommended\nFROM {source} AS t"
        )
    suffixes = [""] if len(arms) == 2 else [f"_{arm}" for arm in range(1, len(arms))]
    names = ["0", *(f"itrshift_score{suffix}" for suffix in suffixes)]
    scores = [f"{_score(form, arm, cells)} AS {names[arm]}" for arm in range(1, len(arms))]
    lines = ["SELECT scored.*,", "  CASE"]
    for arm in range(len(arms) - 1):
        beats_the_rest = " AND ".join(f"{rival} <= {names[arm]}" for rival in names[arm + 1 :])
        lines.append(f"    WHEN {beats_the_rest} THEN {labels[arm]}")
    lines += [f"    ELSE {labels[-1]}", "  END AS recommended", "FROM (", "  SELECT t.*,"]
    lines += ["    " + ",\n    ".join(scores), f"  FROM {source} AS t", ") AS scored"]
    return "\n".join(lines)


class _Cell:
    """Expressions that read one column."""

    def __init__(self, covariate: Covariate, missing_codes: Sequence[Label]) -> None:
        self.covariate = covariate
        self.missing_keys = {label_key(code) for code in missing_codes}
        # Without the table's name, SQLite would take a misspelt column for a piece of text.
        self.column = "t." + _quoted(covariate.name, '"')

    @property
    def known_levels(self) -> tuple[str, ...]:
        return self.covariate.levels + self.covariate.baseline

    def number(self) -> str:
        """The value as a double, or NULL. It may be stored as text, which SQLite casts to 0."""
        word = f"LOWER(TRIM(CAST({self.column} AS TEXT)))"
        value = f"CAST({self.column} AS DOUBLE)"
        codes = sorted(self.missing_keys)
        numbers = parse_numbers(codes)
        words = {code for code, number in zip(codes, numbers, strict=True) if np.isnan(number)}
        # Not IN, because DuckDB plans a join for each long list, and many joins are slow to plan.
        blanks = _quoted(f"|{'|'.join(sorted(MISSING_TEXT | words))}|", "'")
        cases = f"WHEN INSTR({blanks}, '|' || {word} || '|') > 0 THEN NULL"
        cases += f" WHEN {word} = 'true' THEN 1"
        if coded := ", ".join(_double(number) for number in numbers[np.isfinite(numbers)]):
            cases += f" WHEN {value} IN ({coded}) THEN NULL"
        return f"CASE {cases} ELSE {value} END"

    def label(self) -> str:
        """The value as lower-case text without stray spaces."""
        text = f"CAST({self.column} AS TEXT)"
        inner_spaces = ["  ", "  "] if any(" " in level for level in self.known_levels) else []
        for space in ["\t", "\N{NO-BREAK SPACE}", *inner_spaces]:
            text = f"REPLACE({text}, '{space}', ' ')"
        return f"LOWER(TRIM({text}))"

    def spellings(self, levels: Iterable[str]) -> list[str]:
        """What ``label`` gives for the cells that mean one of some levels."""
        spelt = {label_key(level): level for level in levels}
        spelt = {key: level for key, level in spelt.items() if key not in self.missing_keys}
        codes = [code for code, level in self.covariate.aliases.items() if level in spelt]
        texts = [*spelt.values(), *(code for code in codes if code not in self.missing_keys)]
        return [spelling for text in texts for spelling in _spellings(text)]

    def is_one_of(self, levels: Iterable[str]) -> str:
        spellings = self.spellings(levels)
        return f"{self.label()} IN ({', '.join(spellings)})" if spellings else "0 = 1"


def _spellings(level: str) -> list[str]:
    key = label_key(level)
    if level.isascii():
        whole = key.removeprefix("-").isdigit()
        return [_quoted(key, "'"), *([f"'{key}.0'"] if whole else [])]
    # SQLite folds the case of ASCII letters only, so the usual casings of others are listed.
    casings = {level, key, level.lower(), level.upper(), level.title(), level.capitalize()}
    texts = casings | {unicodedata.normalize("NFD", text) for text in casings}
    return ["LOWER(" + _quoted(text, "'") + ")" for text in sorted(texts) if label_key(text) == key]


def _score(points: Points, arm: int, cells: Mapping[str, _Cell]) -> str:
    parts = [_double(points.intercept[arm])]
    parts += [_term(term, arm, cells[term.column]) for term in points.terms]
    plus = "\n    + "
    sums = [
        plus.join(parts[j : j + _TERMS_IN_A_SUM]) for j in range(0, len(parts), _TERMS_IN_A_SUM)
    ]
    return sums[0] if len(sums) == 1 else plus.join(f"({each})" for each in sums)


def _term(term: Term, arm: int, cell: _Cell) -> str:
    if_missing = _double(term.if_missing[arm])
    if term.slope is not None:
        return f"COALESCE({_double(term.slope[arm])} * {cell.number()}, {if_missing})"
    points = {level: scores[arm] for level, scores in term.levels.items()}
    cases = "".join(
        f"\n        WHEN {spelling} THEN {_double(points.get(level, 0))}"
        for level in cell.known_levels
        for spelling in cell.spellings([level])
    )
    return f"CASE {cell.label()}{cases}\n        ELSE {if_missing} END" if cases else if_missing


def _tree(
    node: Question | Leaf, cells: Mapping[str, _Cell], labels: Sequence[str], indent: str
) -> str:
    if (arm := only_arm(node)) is not None:
        return labels[arm]
    assert isinstance(node, Question)
    # A test on NULL is never true, so ask about the branch that missing values do not take.
    cell, if_missing = cells[node.column], node.if_missing
    tested, otherwise = (node.no, node.yes) if if_missing else (node.yes, node.no)
    if node.above is not None:
        test = f"{cell.number()} {'<=' if if_missing else '>'} {_double(node.above)}"
    elif cell.covariate.is_category:
        test = cell.is_one_of(v for v in cell.known_levels if (v in node.levels) != if_missing)
    else:
        test = f"{cell.number()} IS NOT NULL"
    inner = indent + "  "
    then, other = (_tree(branch, cells, labels, inner + "  ") for branch in (tested, otherwise))
    return f"CASE WHEN {test}\n{inner}THEN {then}\n{inner}ELSE {other}\n{indent}END"


def _labels(arms: Sequence[Label]) -> list[str]:
    if all(isinstance(arm, bool) for arm in arms):
        return ["(1 = 1)" if arm else "(1 = 0)" for arm in arms]
    if any(isinstance(arm, str | bool) for arm in arms):
        return [_quoted(str(arm), "'") for arm in arms]
    return [str(arm) if isinstance(arm, int) else _double(float(arm)) for arm in arms]


def _double(value: float) -> str:
    # Without an exponent DuckDB reads a decimal, whose arithmetic differs.
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def _quoted(text: str, mark: str) -> str:
    if "\0" in text or (mark == '"' and not text):
        raise InputError(f"SQL cannot hold the name or label {text!r}. Rename it and fit again.")
    return mark + text.replace(mark, mark * 2) + mark
