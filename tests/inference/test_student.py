import numpy as np
import pytest
from scipy.stats import multivariate_t

from tseetc.inference.student import StudentMixture


@pytest.mark.parametrize("dimension", [1, 2, 5, 6, 12])
def test_a_mixtures_density_is_scipys(dimension):
    rng = np.random.default_rng(0)
    guides, points = rng.gamma(2, size=(2, 2, dimension, 200))
    mixture = StudentMixture.fit(rng, guides, parts=3)
    for group, found in enumerate(mixture.density(points)):
        parts = zip(mixture.shares[:, group], *(each[:, group] for each in mixture.parts[:2]), strict=True)
        expected = sum(
            share * multivariate_t(centre[:, 0], root @ root.T, df=12).pdf(points[group].T)
            for share, centre, root in parts
        )
        np.testing.assert_allclose(found, expected, rtol=1e-8)
