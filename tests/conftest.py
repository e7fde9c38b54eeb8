import gc

import pytest
from hypothesis import HealthCheck, settings

from expected_skips import pytest_sessionfinish  # noqa: F401
from originals import reference_folder

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=15)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each of the many collections walks through every library that is imported


@pytest.fixture(scope="session")
def reference():
    """The folder of real data and reference loaders."""
    return reference_folder()


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
