import os

import pytest

from tests.support.in_process import own_seal


@pytest.fixture(autouse=True)
def sealed(monkeypatch):
    """A machine's own proxy and bundles would change what a child does."""
    own_seal()
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_BASE_URL", "_CA_BUNDLE", "_CA_CERTS", "CERT_FILE")):
            monkeypatch.delenv(name)
