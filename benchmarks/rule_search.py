"""Time the rule searches, in CPU seconds on one thread, and value their rules on new rows.

python benchmarks/rule_search.py tree      # beside EconML's greedy PolicyTree, on the same scores
python benchmarks/rule_search.py linear    # on Liang & Zhao's cubic contrast
"""

import argparse
import time

import numpy as np

from itrshift.core.parallel import threads
from itrshift.core.samples import Sample
from itrshift.learners import LinearRule, TreeRule


def sample(X, effect):
    scores = np.column_stack([np.zeros(len(X)), effect])
    return Sample(X=X, weight=np.ones(len(X)), scores=scores, covariate_of=tuple(range(X.shape[1])))


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def exact_tree(train):
    policy = TreeRule(depth=2).learn(train, train)
    return lambda X: policy.scores(X).argmax(axis=1)


def greedy_tree(train):
    from econml.policy import PolicyTree

    tree = PolicyTree(max_depth=2, honest=False, min_balancedness_tol=0.5, random_state=0)
    return tree.fit(train.X, train.scores).predict


def trees():
    effects = {
        "additive": lambda X: X[:, 0] + 0.5 * X[:, 1] - 0.3,
        "interacting": lambda X: X[:, 0] * X[:, 1] + 0.2 * X[:, 2],
    }
    rng = np.random.default_rng(0)
    X, fresh = rng.normal(size=(2, 100_000, 20))
    print("| Effect | Search | Seconds, best of 3 | Gain on new rows |\n|---|---|---|---|")
    for design, effect in effects.items():
        train = sample(X, effect(X) + 2 * rng.normal(size=len(X)))
        for name, fit in {"`TreeRule`": exact_tree, "EconML `PolicyTree`": greedy_tree}.items():
            seconds, predictors = zip(*(timed(fit, train) for _ in range(3)), strict=True)
            gain = np.mean(effect(fresh) * predictors[0](fresh))
            print(f"| {design} | {name} | {min(seconds):.2f} | {gain:.3f} |")


def cubic(rng, rows, covariates):
    """Liang & Zhao's first target, with its true contrast as the reward."""
    X = rng.normal(size=(rows, covariates))
    X[:, :2] += 1.958 * (rng.random((rows, 1)) > 0.1)
    return sample(X, X[:, 1] - X[:, 0] ** 3 + 2 * X[:, 0])


def linear_rules():
    rng = np.random.default_rng(0)
    LinearRule().learn(*[cubic(rng, 100, 3)] * 2)  # Loads the compiled code.
    print("| Rows | Covariates | Seconds | Covariates kept | Regret |\n|---|---|---|---|---|")
    for rows, covariates, runs in [
        (200, 10, 20),
        (2_000, 10, 20),
        (2_000, 100, 20),
        (2_000, 500, 5),
        (2_000_000, 20, 1),
    ]:
        fresh, found = cubic(rng, 20_000, covariates), []
        effect, angles = fresh.scores[:, 1], np.linspace(0, 2 * np.pi, 360, endpoint=False)
        orders = (np.argsort(fresh.X[:, :2] @ [np.cos(a), np.sin(a)]) for a in angles)
        best = max(np.cumsum(effect[order]).max() for order in orders) / len(effect)
        for _ in range(runs):
            train = cubic(rng, rows, covariates)
            seconds, policy = timed(LinearRule().learn, train, train)
            gain = np.mean(effect * policy.scores(fresh.X).argmax(axis=1))
            found.append((seconds, policy.slope.any(axis=1).sum(), 2 * (best - gain)))
        seconds, kept, regret = np.mean(found, axis=0)
        print(f"| {rows:,} | {covariates} | {seconds:.2f} | {kept:.1f} | {regret:.3f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("search", choices=["tree", "linear"])
    with threads(1):
        {"tree": trees, "linear": linear_rules}[parser.parse_args().search]()
