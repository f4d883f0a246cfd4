import numpy as np
import pytest

torch = pytest.importorskip("torch")

from itrshift.contrast.neural.network import Layout, Network  # noqa: E402
from itrshift.contrast.neural.objective import Objective, Terms  # noqa: E402

PENALISED = {"alpha": 0.7, "head_l2": 0.03, "shared_l2": 0.01}


def plain_loss(network, terms, table, arm, row_share):
    """The paper's loss, through the prediction path and with H written out."""
    X, y, weight, known = table[:, :-3], table[:, -3], table[:, -2], table[:, -1]
    K = network.layout.n_arms
    means, chances = network.predict(X)
    rows = torch.arange(len(y))
    Q, g = means[rows, arm], chances[rows, arm] if terms.propensity else known
    parts = torch.zeros(3, len(y), dtype=y.dtype)
    if terms.outcome and network.layout.binary:
        parts[0] = torch.nn.functional.binary_cross_entropy(Q, y, reduction="none")
    elif terms.outcome:
        parts[0] = (Q - y) ** 2
    if terms.propensity:
        parts[1] = -torch.log((g + 0.001) / (1 + 0.001 * K))
    if terms.targeted:
        inverse = (1 + 0.01 * K) / (g + 0.01)
        H = torch.stack([(1.0 * (arm == k) - 1.0 * (arm == 0)) * inverse for k in range(1, K)])
        parts[2] = (y - Q - network.epsilon @ H) ** 2
    means = parts @ (weight * row_share)
    heads = [layer for head in network.heads for layer in head] if terms.outcome else []
    others = network.shared + (network.propensity if terms.propensity else [])
    penalty = sum(terms.head_l2 * layer.matrix.square().sum() for layer in heads)
    penalty += sum(terms.shared_l2 * layer.matrix.square().sum() for layer in others)
    return means, means[0] + terms.alpha * means[1] + means[2] + penalty


def batch(layout, terms):
    rng = np.random.default_rng(0)
    counts = np.array([5, 3, 2][: layout.n_arms])
    shares = rng.dirichlet(np.ones(layout.n_arms))
    n = counts.sum()
    y = rng.integers(2, size=n) if layout.binary else rng.normal(size=n)
    columns = [rng.normal(size=(n, 4)), y, rng.uniform(0.5, 2, n), rng.uniform(0.2, 0.8, n)]
    table = torch.tensor(np.column_stack(columns))
    values = layout.initial_values(rng)
    values = torch.tensor(values + rng.normal(0, 0.03, len(values)))
    objective = Objective(Network(layout, values), terms, counts, shares)
    objective.load(table, torch.arange(n))
    for _ in range(2):  # Nothing may carry over from the step before.
        objective.forward()
        objective.backward()
    tracked = values.clone().requires_grad_()
    arm = torch.tensor(np.repeat(np.arange(layout.n_arms), counts))
    row_share = torch.tensor(shares / counts)[arm]
    parts, total = plain_loss(Network(layout, tracked), terms, table, arm, row_share)
    total.backward()
    return objective, parts.detach(), Network(layout, tracked.grad)


@pytest.mark.parametrize("n_arms", [2, 3])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("shared_propensity", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        Terms(),
        Terms(targeted=True, **PENALISED),
        Terms(targeted=True, propensity=False, **PENALISED),
        Terms(outcome=False),
    ],
)
def test_loss_and_gradient_equal_those_of_autograd(n_arms, binary, shared_propensity, terms):
    objective, parts, expected = batch(Layout(4, n_arms, binary, shared_propensity), terms)
    np.testing.assert_allclose(objective.losses(), parts, rtol=1e-6)
    np.testing.assert_allclose(objective.gradient.values, expected.values, rtol=1e-5, atol=1e-7)


def test_a_frozen_representation_gets_no_gradient_and_the_heads_get_theirs():
    terms = Terms(propensity=False, frozen=True, **PENALISED)
    objective, _, expected = batch(Layout(4, 2, False, True), terms)
    found = objective.gradient
    assert not any(layer.matrix.any() for layer in found.shared + found.propensity)
    np.testing.assert_allclose(found.heads[1][0].matrix, expected.heads[1][0].matrix, atol=1e-9)


def test_the_network_has_the_papers_size():
    values = Layout(25, 2, False, True).initial_values(np.random.default_rng(0))
    shared, head = 26 * 200 + 2 * 201 * 200, 201 * 100 + 101 * 100 + 101
    assert len(values) == shared + 2 * head + 201 * 2 + 1
