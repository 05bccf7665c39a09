import pytest

from tests.toolkits.drawn import offline_environment


@pytest.fixture(scope="session")
def ultralytics(tmp_path_factory):
    """The real package, with settings of its own and off the network."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in offline_environment(tmp_path_factory.mktemp("settings")).items():
            patch.setenv(name, value)
        package = pytest.importorskip("ultralytics")
        package.settings.update(sync=False, wandb=False, tensorboard=False)
        yield package


@pytest.fixture(scope="session")
def supervision():
    return pytest.importorskip("supervision")
