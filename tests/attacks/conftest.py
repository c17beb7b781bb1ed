import pytest

from minigrad import models


@pytest.fixture(scope="session")
def ordinary():
    return models.pretrained("mnist-ordinary")
