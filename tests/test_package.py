import importlib
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
HEAVY = {"sklearn", "numba", "torch", "cvxpy", "matplotlib"}


def loaded_by(code):
    script = f"{code}\nimport sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_help_loads_nothing_heavy():
    code = "from itrshift.cli.main import cli; cli.main(['--help'], standalone_mode=False)"
    assert not loaded_by(code) & (HEAVY | {"pandas"})


def test_core_data_and_rules_load_no_models():
    folders = [ROOT / "itrshift" / name for name in ("core", "data", "rules")]
    modules = [
        p.relative_to(ROOT).with_suffix("").parts for f in folders for p in f.rglob("[a-z]*.py")
    ]
    assert not loaded_by("\n".join(f"import {'.'.join(parts)}" for parts in modules)) & HEAVY


@pytest.mark.parametrize(
    "package", ["", ".contrast", ".learners", ".weighting", ".report", ".simulation"]
)
def test_every_public_name_resolves(package):
    module = importlib.import_module(f"itrshift{package}")
    assert all(getattr(module, name) is not None for name in module.__all__)


def test_a_wheel_holds_every_file_of_the_package(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT / "itrshift", source / "itrshift", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    wanted = {
        p.relative_to(source).as_posix() for p in (source / "itrshift").rglob("*") if p.is_file()
    }
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, capture_output=True, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert wanted <= set(wheel.namelist())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_leaves_earlier_output_whole(make_trial, tmp_path):
    trial = make_trial(n=20_000)
    trial.X.assign(arm=trial.arm, y=trial.y).to_csv(tmp_path / "trial.csv")
    out = tmp_path / "out"
    out.mkdir()
    (out / "rule.json").write_text("earlier")
    options = (
        "fit trial.csv --treatment arm --control placebo --maximize y --covariates age --out out"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "itrshift", *options.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A background shell's children start with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        while not any(out.glob(".*/old")) and running.poll() is None:
            time.sleep(0.02)
        time.sleep(0.3)
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.communicate(timeout=60)[1]
    assert running.returncode == 130
    assert [(p.name, p.read_text()) for p in out.iterdir()] == [("rule.json", "earlier")]


def test_kernels_still_compile_where_no_cache_can_be_written():
    # numba can find no folder in which to cache a function that was never in a file.
    code = (
        "from itrshift.core.compiled import kernel\n"
        "exec(compile('def double(x): return 2 * x', 'absent/kernels.py', 'exec'))\n"
        "assert kernel()(double)(4) == 8"
    )
    assert "numba" in loaded_by(code)
