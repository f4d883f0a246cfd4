"""Time Dragonnet fits on IHDP, ours or CausalML's, each with its own defaults.

    python benchmarks/dragonnet_speed.py DATA/ihdp itrshift --workers 2
    PEER/bin/python benchmarks/dragonnet_speed.py DATA/ihdp causalml --workers 2

PEER is an environment with causalml and tensorflow-cpu. One worker may use every core; several get
one thread each. Imports are not timed.
"""

import argparse
import os
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd


def load_itrshift():
    import torch  # noqa: F401

    from itrshift.contrast import Dragonnet

    def fit(X, y, arm, seed):
        model = Dragonnet(random_state=seed).fit(X, y, treatment=arm)
        return model.average_effect_.value, model.predict(X)

    return fit


def load_causalml():
    import keras
    from causalml.inference.tf import DragonNet

    def fit(X, y, arm, seed):
        keras.utils.set_random_seed(seed)
        effect = DragonNet(verbose=False).fit_predict(X=X, treatment=arm, y=y).ravel()
        return effect.mean(), effect

    return fit


LIBRARIES = {"itrshift": load_itrshift, "causalml": load_causalml}


def work(folder, library, replications):
    fit = LIBRARIES[library]()
    table = pd.read_csv(folder / "covariates.csv")
    arm, X = table.pop("treatment").to_numpy(), table.to_numpy()
    with np.load(folder / "outcomes.npz") as saved:
        outcomes, effects = saved["y_factual"], saved["mu1"] - saved["mu0"]
    rows = []
    for number in replications:
        truth = effects[:, number - 1]
        start, cpu_start = time.perf_counter(), time.process_time()
        average, effect = fit(X, outcomes[:, number - 1].astype(float), arm, int(number))
        pehe = np.sqrt(np.mean((effect - truth) ** 2))
        seconds = time.perf_counter() - start, time.process_time() - cpu_start
        rows.append((*seconds, abs(average - truth.mean()), pehe))
    return pd.DataFrame(rows, replications, ["seconds", "cpu", "error", "pehe"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("--first", type=int, default=41, help="The first replication.")
    parser.add_argument("--fits", type=int, default=8)
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    if given.workers > 1:
        for name in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
            os.environ[name] = "1"
    shares = np.array_split(given.first + np.arange(given.fits), given.workers)
    with get_context("spawn").Pool(given.workers) as pool:
        fits = pd.concat(pool.map(partial(work, given.folder, given.library), shares))
    print(fits.round(3))
    print(
        f"{given.library}: {fits.seconds.mean():.2f} s a fit ({fits.cpu.mean():.2f} of CPU), "
        f"{60 * given.workers / fits.seconds.mean():.1f} fits a minute, "
        f"average-effect error {fits.error.mean():.3f}, root PEHE {fits.pehe.mean():.3f}"
    )


if __name__ == "__main__":
    main()
