import pytest

from tests.fit.scenes import simulated


@pytest.fixture(scope="package")
def unseen():
    return simulated(300, 1)
