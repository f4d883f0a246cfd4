"""Time `itrshift apply` beside pandas reading and writing the same file.

    python benchmarks/apply.py [--rows 10000000] [--formats csv,parquet] [--folder DIR]

Each figure is one fresh process, so it includes starting up. Files already in --folder are reused.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NUMBERS = ("age", "weight", "spend", "visits")
ROWS_AT_ONCE = 1_000_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s | {self.cpu_seconds:.2f} s | {self.megabytes:,.0f} MB"


def measure(*arguments: object) -> Cost:
    """Run Python in a new process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def make_files(folder: Path, n_rows: int) -> None:
    """Write a table of 8 columns in both formats, and a rule that uses 6 of them."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    from itrshift.data.schema import Schema
    from itrshift.rules import Rule
    from itrshift.rules.policies import LinearPolicy

    rng = np.random.default_rng(0)
    regions = pa.array([f"region {j}" for j in range(12)])

    def customers(start: int, size: int) -> pa.Table:
        columns = {
            "id": np.arange(start, start + size),
            "age": rng.integers(18, 90, size),
            "weight": pa.array(rng.normal(75, 12, size).round(1), mask=rng.random(size) < 0.05),
            "spend": rng.lognormal(4, 1, size).round(2),
            "visits": rng.poisson(3, size),
            "change": rng.normal(0, 1, size).round(3),
            "sex": pa.array(["female", "male"]).take(rng.integers(2, size=size)),
            "region": regions.take(rng.integers(12, size=size)),
        }
        return pa.table(columns)

    sample = customers(0, 1_000)
    schema = Schema.infer(sample.to_pandas()[[*NUMBERS, "sex", "region"]])
    features = schema.encode(sample.to_pandas())
    slope = np.outer(rng.normal(size=features.shape[1]) / np.nanstd(features, axis=0), [0, 1])
    typical = np.nanmean(features, axis=0)[:, None] * slope
    policy = LinearPolicy(-typical.sum(axis=0), slope, typical)
    Rule(policy, schema, ("no offer", "offer")).save(folder / "rule.json")
    plain = csv.WriteOptions(quoting_style="none")
    csv.write_csv(sample, folder / "small.csv", plain)
    with (
        csv.CSVWriter(folder / f"{n_rows}.csv", sample.schema, write_options=plain) as text,
        parquet.ParquetWriter(folder / f"{n_rows}.parquet", sample.schema) as binary,
    ):
        for start in range(0, n_rows, ROWS_AT_ONCE):
            table = customers(start, min(ROWS_AT_ONCE, n_rows - start))
            text.write(table)
            binary.write(table)


def compare(folder: Path, n_rows: int, formats: list[str]) -> None:
    """Print the table: one run for each large file, and the median of three for starting up."""
    apply = ("-m", "itrshift", "apply", folder / "rule.json")
    print("| Work | Time | CPU time | Peak memory |\n|---|---|---|---|")
    for kind in formats:
        source, out = folder / f"{n_rows}.{kind}", folder / f"out.{kind}"
        print(f"| `apply`, {n_rows:,} rows of {kind} | {measure(*apply, source, '--out', out)} |")
        out.unlink()
        copy = f"pandas.read_{kind}({str(source)!r}).to_{kind}({str(out)!r}, index=False)"
        print(f"| pandas, reading and writing it | {measure('-c', f'import pandas; {copy}')} |")
        out.unlink()
    small = (*apply, folder / "small.csv", "--out", folder / "out.csv")
    pairs = [(measure(*small), measure("-c", "import sklearn.ensemble")) for _ in range(3)]
    ours, peer = (sorted(costs)[1] for costs in zip(*pairs, strict=True))
    print(f"| `apply`, 1,000 rows of csv | {ours} |\n| `import sklearn.ensemble` | {peer} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--formats", default="csv,parquet")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--make", action="store_true", help="only write the files")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if given.make:
            make_files(folder, given.rows)
            return
        if not (folder / f"{given.rows}.parquet").exists():
            # In a process of its own, because a child's peak memory starts at its parent's.
            measure(__file__, "--make", "--rows", given.rows, "--folder", folder)
        compare(folder, given.rows, given.formats.split(","))


if __name__ == "__main__":
    main()
