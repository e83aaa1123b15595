PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Each run starts several processes, which would otherwise compile the same libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: gate test lint model record bench abuse

# Replay the examples and compare them with their baselines. No key, no model.
gate: $(VENV)/examples-installed
	$(BIN)/harness check

test: $(VENV)/dev-installed
	$(BIN)/pytest tests examples -n auto --dist worksteal

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Serve SmolLM2 with Ollama on loopback.
model:
	bash scripts/model.sh

# A bare environment, so that no credential variable of this machine is named in a recording.
record: $(VENV)/examples-installed
	env -i PATH="$$PATH" HOME="$$HOME" $(BIN)/harness record

bench: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks

abuse: $(VENV)/dev-installed
	$(BIN)/python -m tests.abuse.kill --moments 200

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%-installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	@# uv is several times faster, but only pip knows a mirror that is set in pip's own configuration.
	$(PIP) uv && $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e ".[$*]" \
		|| $(PIP) -c constraints.txt -e ".[$*]"
	touch $@
