import subprocess
import sys
from types import ModuleType

from harness import metrics


def test_all_names_every_metric():
    public = [
        name for name, value in vars(metrics).items() if name[0] != "_" and not isinstance(value, ModuleType)
    ]
    assert sorted(public) == metrics.__all__


def test_importing_loads_no_client_or_parser():
    code = "import sys, harness.metrics; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"httpx", "yaml", "jsonschema", "genai_prices"} & set(loaded.split())
