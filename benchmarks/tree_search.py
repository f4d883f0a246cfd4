"""Time the exact tree of depth 2 beside EconML's greedy PolicyTree, on the same scores.

python benchmarks/tree_search.py [--rows 100000] [--covariates 20]
"""

import argparse
import time

import numpy as np
from econml.policy import PolicyTree

from itrshift.core.parallel import threads
from itrshift.core.samples import Sample
from itrshift.learners import LinearRule, TreeRule

EFFECTS = {
    "additive": lambda X: X[:, 0] + 0.5 * X[:, 1] - 0.3,
    "interacting": lambda X: X[:, 0] * X[:, 1] + 0.2 * X[:, 2],
}


def draw(effect, rows, covariates, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, covariates))
    scores = np.column_stack([np.zeros(rows), effect(X) + noise * rng.normal(size=rows)])
    return Sample(X=X, weight=np.ones(rows), scores=scores, covariate_of=tuple(range(covariates)))


def ours(learner, n_jobs):
    def fit(train):
        with threads(n_jobs):
            policy = learner.learn(train, train)
        return lambda X: policy.scores(X).argmax(axis=1)

    return fit


def greedy(train):
    tree = PolicyTree(max_depth=2, honest=False, min_balancedness_tol=0.5, random_state=0)
    return tree.fit(train.X, train.scores).predict


METHODS = {
    "EconML PolicyTree": greedy,
    "TreeRule, 1 thread": ours(TreeRule(), 1),
    "TreeRule, all threads": ours(TreeRule(), -1),
    "LinearRule": ours(LinearRule(), 1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--covariates", type=int, default=20)
    size = parser.parse_args()
    print("| Effect | Method | Seconds, best of 3 | Gain on new rows |\n|---|---|---|---|")
    for design, effect in EFFECTS.items():
        train = draw(effect, size.rows, size.covariates, noise=2, seed=0)
        fresh = draw(effect, 200_000, size.covariates, noise=0, seed=1)
        for method, fit in METHODS.items():
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                predict = fit(train)
                seconds.append(time.perf_counter() - start)
            gain = np.mean(fresh.scores[:, 1] * predict(fresh.X))
            print(f"| {design} | {method} | {min(seconds):.2f} | {gain:.3f} |")


if __name__ == "__main__":
    main()
