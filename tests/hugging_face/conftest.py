import gc

import pytest


@pytest.fixture(autouse=True)
def _quick_collections():
    """A trainer collects garbage as it starts, which over all that is imported outlasts its run."""
    gc.freeze()
    yield
    gc.unfreeze()
