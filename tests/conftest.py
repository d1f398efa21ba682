import os
from pathlib import Path

import pytest
from hypothesis import settings

import marsdem  # noqa: F401 (it turns telemetry off, before any test imports ONNX Runtime)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """No test downloads or touches the user's cache, unless it points MarsDEM at a loopback server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARSDEM_OFFLINE", "1")
        patch.setenv("MARSDEM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("MARSDEM_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "mars").is_dir():
        pytest.skip("real Mars data are absent: set MARSDEM_TEST_DATA")
    return folder
