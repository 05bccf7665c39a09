import pytest

from tests.formats.forms import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
