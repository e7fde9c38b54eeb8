import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real data and reference loaders."""
    folder = os.environ.get("BATCHLOOM_REFERENCE")
    if not folder:
        pytest.skip("BATCHLOOM_REFERENCE does not name the folder of reference data")
    return Path(folder).resolve()
