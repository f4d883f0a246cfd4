"""A rule applied to a file, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from itrshift.core.errors import listing
from itrshift.core.output import PathLike, whole_file
from itrshift.core.progress import tracked
from itrshift.data.files.columns import ColumnReader
from itrshift.data.files.reading import open_table
from itrshift.data.files.table import ReadOptions, Wanted
from itrshift.data.files.writing import check_format, write_table
from itrshift.data.labels import Label, label_key
from itrshift.data.schema import Covariate
from itrshift.data.tables import find_place, parse_numbers, without_codes
from itrshift.rules.rule import Rule

_ADDED = ("recommended", "score")


@dataclass(frozen=True)
class Recommendations:
    """What was written.

    Attributes:
        counts: How many rows got each arm.
        notes: What the user should know: rows left out, new levels, and renamed columns.
    """

    counts: dict[Label, int]
    notes: tuple[str, ...]


def write_recommendations(
    rule: Rule,
    input_path: PathLike,
    out_path: PathLike,
    *,
    rows: ArrayLike | None = None,
    options: ReadOptions | None = None,
    inputs: Iterable[PathLike] = (),
) -> Recommendations:
    """Copy a file's rows as they were written, adding ``recommended`` and ``score``.

    The score is that of the best arm other than control, so it is above 0 where control loses.

    Args:
        rule: The rule.
        input_path: Any file that ``read_table`` reads. CSV and Parquet are streamed.
        out_path: A .csv, .tsv, .csv.gz or .parquet file, written whole or not at all.
        rows: The rows to keep, as in the index of ``read_table``'s frame. By default, all.
        options: The sheet, decimal mark or encoding.
        inputs: Other files that must not be replaced.
    """
    options = options or ReadOptions()
    check_format(Path(out_path))
    kept = None if rows is None else pd.Index(rows).unique()
    labels = _labels(rule.arms)
    categories = [name for name in rule.columns if rule.schema[name].is_category]
    counts = np.zeros(len(rule.arms), dtype=int)
    unseen = _UnseenLevels(rule, categories)
    wanted = Wanted(rule.columns, rule.schema.positions)
    with open_table(input_path, wanted, options) as table:
        places = {name: find_place(table.header, name, table.name) for name in rule.columns}
        as_text = [name for name in categories if not _has_number_levels(rule.schema[name])]
        reader = ColumnReader(table, places, options.decimal, rule.missing_codes, as_text)

        def answered() -> Iterator[list[pa.Array]]:
            for batch in tracked(table.batches, "Applying the rule", None):
                # Rows that are not kept still show how the file writes its numbers.
                frame = reader.frame(dict(enumerate(batch.columns)), batch.rows)
                if kept is not None:
                    keep = kept.get_indexer(batch.rows) >= 0
                    batch, frame = batch.keep(keep), frame[keep]
                scores = rule.scores(frame)
                chosen = scores.argmax(axis=1)
                counts[:] += np.bincount(chosen, minlength=len(counts))
                unseen.count(frame)
                yield [*batch.columns, labels.take(chosen), pa.array(scores[:, 1:].max(axis=1))]

        added = _free_names(table.header)
        with whole_file(out_path, inputs=[input_path, *inputs]) as draft:
            write_table(draft, [*table.header, *added], answered())
    notes = [*table.notes, *unseen.notes()]
    if added != _ADDED:
        notes.append(
            f"{table.name} already has a column named 'recommended' or 'score', so the new ones "
            f"are {added[0]!r} and {added[1]!r}."
        )
    return Recommendations(dict(zip(rule.arms, counts.tolist(), strict=True)), tuple(notes))


class _UnseenLevels:
    """A tally of the cells that were scored as missing because the source never had their level."""

    def __init__(self, rule: Rule, categories: Sequence[str]) -> None:
        self.rule, self.categories = rule, categories
        self.rows: Counter[str] = Counter()
        self.examples: dict[str, list[object]] = {}

    def count(self, frame: pd.DataFrame) -> None:
        for name in self.categories:
            column = without_codes(frame[name], self.rule.missing_codes.get(name, ()))
            if (new := self.rule.schema[name].unseen(column)).any():
                self.rows[name] += int(new.sum())
                self.examples.setdefault(name, list(column[new].unique()[:3]))

    def notes(self) -> Iterator[str]:
        for name, n_rows in self.rows.items():
            covariate = self.rule.schema[name]
            yield (
                f"In {n_rows:,} of the rows, {name!r} has a level that the source did not, such as "
                f"{listing(self.examples[name])}. It was scored as missing. The rule knows "
                f"{listing(covariate.levels + covariate.baseline)}."
            )


def _has_number_levels(covariate: Covariate) -> bool:
    """Whether a category is of numbers, such as doses, which a file may write as 0,5 or 0.50."""
    levels = list(covariate.levels + covariate.baseline)
    return list(map(label_key, parse_numbers(levels))) == list(map(label_key, levels))


def _labels(arms: Sequence[Label]) -> pa.Array:
    one_kind = len({type(arm) for arm in arms}) == 1
    return pa.array(arms if one_kind else [str(arm) for arm in arms])


def _free_names(header: Sequence[str]) -> tuple[str, ...]:
    taken = {label_key(name) for name in header}
    return tuple(
        next(free for n in count(1) if (free := name if n == 1 else f"{name}_{n}") not in taken)
        for name in _ADDED
    )
