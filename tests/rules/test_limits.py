"""Input at a stated limit works, and input past it is refused, under caps on memory and time."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

SCRIPT = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from pathlib import Path
from itrshift.core.errors import InputError
from itrshift.data.files import read_table
from itrshift.data.schema import Schema
from itrshift.rules import load_rule

answers = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        if path.suffix == ".json":
            answers[path.name] = f"{len(load_rule(path).predict({'age': [1], 'sex': ['x']}))} row"
        else:
            columns = ["c1"] if path.name.startswith("columns") else None
            answers[path.name] = f"{Schema.infer(read_table(path, columns=columns)).names[0]} read"
    except InputError as error:
        answers[path.name] = str(error)
print(json.dumps(answers))
"""
EXPECTED = {
    "depth-16.json": "1 row",
    "depth-17.json": "more than 16 questions deep",
    "leaves-4096.json": "1 row",
    "leaves-8192.json": "more than 4,096 leaves",
    "nested.json": "nested too deeply",
    "huge.json": "over 16 MB",
    "arms.json": "'arms' has 100,000 entries",
    "levels-10000.csv": "c0 read",
    "levels-10001.csv": "10001 different values",
    "covariates.csv": "2001 covariates",
    "features.csv": "10,020 features",
    "columns-20000.csv": "c1 read",
    "columns-20001.csv": "20,001 columns",
    "one-line.csv.gz": "no header",
}


def tree(depth, full):
    leaf = {"scores": [0, depth]}
    if depth == 0:
        return leaf
    below = tree(depth - 1, full)
    question = {"column": "age", "above": depth, "levels": [], "if_missing": True}
    return question | {"yes": below, "no": below if full else leaf}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    base = json.loads(Path(__file__).with_name("version_1.json").read_text())
    (folder / "arms.json").write_text(json.dumps(base | {"arms": list(range(100_000))}))
    del base["linear"]
    for depth in (16, 17):
        (folder / f"depth-{depth}.json").write_text(json.dumps(base | {"tree": tree(depth, False)}))
    for depth in (12, 13):
        document = base | {"tree": tree(depth, True)}
        (folder / f"leaves-{2**depth}.json").write_text(json.dumps(document))
    (folder / "nested.json").write_text("[" * 1_000_000)
    with (folder / "huge.json").open("wb") as sparse:
        sparse.truncate(2_000_000_000)
    for n in (10_000, 10_001):
        (folder / f"levels-{n}.csv").write_text("c0\n" + "".join(f"v{j}\n" for j in range(n)) * 3)
    for name, n in (("covariates", 2_001), ("columns-20000", 20_000), ("columns-20001", 20_001)):
        header = ",".join(f"c{j}" for j in range(n))
        (folder / f"{name}.csv").write_text(f"{header}\n" + ("1," * (n - 1) + "1\n") * 3)
    rows = [
        ",".join(f"c{j}" for j in range(167)),
        *[",".join([f"v{k}"] * 167) for k in range(60)] * 2,
    ]
    (folder / "features.csv").write_text("\n".join(rows))
    (folder / "one-line.csv.gz").write_bytes(gzip.compress(b"a" * 10_000_000) * 200)
    run = subprocess.run([sys.executable, "-c", SCRIPT, folder], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_limit_is_where_it_is_stated(answers, name):
    assert EXPECTED[name] in answers[name]
