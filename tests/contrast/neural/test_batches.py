import numpy as np
import pytest

torch = pytest.importorskip("torch")

from itrshift.contrast.neural.batches import Batches, Feed  # noqa: E402
from itrshift.contrast.neural.network import Layout, Network  # noqa: E402
from itrshift.contrast.neural.objective import Terms  # noqa: E402
from itrshift.core.samples import Trial  # noqa: E402


def feed_of(arm, groups=None):
    rng, n = np.random.default_rng(0), len(arm)
    columns = {"X": rng.normal(size=(n, 2)), "y": rng.normal(size=n), "weight": np.ones(n)}
    return Feed(Trial(**columns, arm=arm, n_arms=2, groups=groups), torch.device("cpu"), rng)


def test_validation_takes_a_fifth_of_the_clusters_whole():
    groups = np.arange(200) // 10
    feed = feed_of(np.arange(200) % 2, groups)
    assert len(feed.validation_rows) == 40
    assert not set(groups[feed.validation_rows]) & set(groups[feed.training_rows])


def test_an_arms_only_row_is_kept_for_training():
    assert 0 in feed_of(np.array([1] + [0] * 30)).training_rows


def test_over_an_epoch_the_batch_gradients_average_to_the_full_gradient():
    feed = feed_of(np.repeat([0, 1], [90, 30]))
    layout = Layout(2, 2, False, True)
    network = Network(layout, torch.tensor(layout.initial_values(np.random.default_rng(1))))
    [whole] = Batches(network, Terms(), feed, feed.all_rows, 120).gradients(1)
    small = Batches(network, Terms(), feed, feed.all_rows, 20)
    total = sum(gradient.clone() for steps in (4, 2) for gradient in small.gradients(steps))
    np.testing.assert_allclose(total / 6, whole, atol=1e-6)
