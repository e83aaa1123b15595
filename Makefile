PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Each run starts several processes, which would otherwise compile the same libraries again.
unexport PYTHONDONTWRITEBYTECODE
WORKERS ?= -n auto --dist worksteal
# pytest before 8.2 reads no arguments from a file.
CORE = $$(cat tests/core.txt)
# These take over half of the time: they drive a browser, or run one command after another.
SLOW = $(shell cat tests/slow.txt)
FRAMEWORKS = stack-crewai stack-llama_index stack-haystack stack-smolagents stack-adk

# $(call install,ENVIRONMENT,REQUIREMENTS). uv is several times faster, but only pip knows a mirror that is
# set in pip's own configuration. uv would reuse a wheel that it built from older source.
install = { $(PIP) uv && $(BIN)/uv pip install --quiet --python $(1)/bin/python --refresh-package replay-harness $(2) \
	|| $(1)/bin/python -m pip install --quiet --disable-pip-version-check $(2); }
# $(call fresh,ENVIRONMENT,PYTHON,REQUIREMENTS)
fresh = $(2) -m venv --clear $(1) && $(call install,$(1),$(3))

.PHONY: gate test test-slow lint lowest between python-3.14 guests frameworks tutorial wheel git-url workflows agents model record bench growth simulate abuse

# Replay the examples and compare them with their baselines. No key, no model.
gate: $(VENV)/examples-installed
	$(BIN)/harness check

test: $(VENV)/dev-installed
	$(BIN)/pytest tests examples $(WORKERS) $(addprefix --ignore=,$(SLOW))

test-slow: $(VENV)/dev-installed
	$(BIN)/pytest $(SLOW) $(WORKERS)

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The end-to-end core with Python and every dependency at its floor. Each program starts as a user's does, not as a fork.
lowest: $(VENV)/pyvenv.cfg
	$(call fresh,.venv-lowest,"$$(bash scripts/python.sh 3.11)",-c constraints-lowest.txt -e . anthropic hypothesis json-repair openai \
		pytest-asyncio==0.21.0 pytest-recording==0.13.2 pytest-vcr==1.0.2)
	HARNESS_COLD_STARTS=1 .venv-lowest/bin/pytest $(CORE) $(WORKERS)

# Versions inside the ranges that behave like neither end.
between: $(VENV)/pyvenv.cfg
	$(call fresh,.venv-between,$(PYTHON),-e . "time-machine==2.19.*" "wrapt==1.17.*")
	.venv-between/bin/pytest tests/recording/test_clock.py tests/recording/test_waits.py
	for major in 5 6 7; do \
		$(call install,.venv-between,"syrupy==$$major.*") && .venv-between/bin/pytest tests/gate/test_snapshot.py \
			tests/e2e/test_gate.py::test_nothing_but_accept_with_a_reason_touches_a_baseline || exit 1; \
	done
	$(call install,.venv-between,"pytest==8.3.*" "pluggy==1.5.*")
	.venv-between/bin/pytest tests/e2e/test_folders.py tests/e2e/test_clashing_plugins.py $(WORKERS)

# The same core on the newest Python, with the hooks that lean on the standard library.
python-3.14: $(VENV)/pyvenv.cfg
	$(call fresh,.venv-3.14,"$$(bash scripts/python.sh 3.14)",-c constraints.txt -e . aiohttp anthropic boto3 hypothesis json-repair openai \
		pytest-asyncio pytest-recording pytest-vcr requests)
	.venv-3.14/bin/pytest $(CORE) tests/recording/test_clients_contract.py tests/recording/test_hooks.py $(WORKERS)

# Apps with pins of their own. Each is resolved with us in one install, as its owner would do it.
# uv comes first, or two jobs would install it at once.
guests: $(VENV)/pyvenv.cfg
	-$(PIP) uv
	$(MAKE) --jobs 2 --output-sync stack-litellm stack-langgraph stack-agents stack-instructor stack-dspy \
		guest-news_scorer guest-eval_runner guest-snapshot_user guest-traces

# Five more stacks, which are larger. CrewAI and Haystack call their makers unasked, so they never have a network.
frameworks: $(VENV)/pyvenv.cfg
	-$(PIP) uv
	$(MAKE) --jobs 2 --output-sync $(FRAMEWORKS)

# Some libraries call their makers unasked. Where Linux allows it, a guest has no network but loopback.
LOOPBACK_ONLY = $(shell unshare -rn ip link set lo up 2>/dev/null \
	&& echo "unshare -rn sh -c 'ip link set lo up && exec \"\$$@\"' -")
NEVER_ONLINE = $(or $(LOOPBACK_ONLY),$(error make $@ needs a network namespace, and `unshare -rn ip link set lo up` failed))

# A guest's own plugins decide how pytest starts, so its programs are never forks of a warm one.
guest-%: export HARNESS_COLD_STARTS = 1
stack-%: export HARNESS_COLD_STARTS = 1

guest-%: $(VENV)/pyvenv.cfg
	$(call fresh,.venv-$*,$(PYTHON),. -r tests/guests/$*.txt)
	$(LOOPBACK_ONLY) .venv-$*/bin/pytest tests/guests/test_$*.py

# From `harness init` to a red gate. `make stack-dspy FROM=wheel` takes the other way to install us.
FROM = wheel
stack-agents stack-dspy: FROM = git-url
SOURCE.wheel = build/wheel/*.whl
SOURCE.git-url = "git+file://$(CURDIR)/build/repository.git"

stack-%: wheel git-url
	$(call fresh,.venv-stack-$*,$(PYTHON),$(SOURCE.$(FROM)) -r tests/guests/stacks/$*.txt)
	$(if $(filter $@,$(FRAMEWORKS)),$(NEVER_ONLINE),$(LOOPBACK_ONLY)) .venv-stack-$*/bin/pytest tests/guests/test_stacks.py -k $*

# docs/tutorial.md from its first line. The test makes a fresh environment outside the checkout, as the page says to.
tutorial: $(VENV)/dev-installed wheel git-url
	HARNESS_TUTORIAL_FROM="$$(echo "$(CURDIR)"/$(SOURCE.wheel))" $(BIN)/pytest tests/test_tutorial.py
	HARNESS_TUTORIAL_FROM=$(SOURCE.git-url) $(BIN)/pytest tests/test_tutorial.py

wheel: $(VENV)/pyvenv.cfg
	rm -rf build/wheel
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir build/wheel .

# A repository of its own, since this one's URL would leave out what is not yet committed.
git-url: GIT = git --git-dir=build/repository.git --work-tree=. -c user.name=Guest -c user.email=guest@example.com
git-url:
	rm -rf build/repository.git && git init --quiet --bare build/repository.git
	$(GIT) add --all && $(GIT) commit --quiet --no-gpg-sign --no-verify --message "The working tree"

# The steps of the workflow that `init` writes, in projects that uv, Poetry and pip have really installed.
# Then those of the release, short of publishing.
workflows: $(VENV)/dev-installed
	for version in 3.11 3.14; do bash scripts/python.sh $$version || exit 1; done
	HARNESS_WORKFLOWS=1 $(BIN)/pytest tests/workflows/test_steps.py tests/workflows/test_release.py $(WORKERS)

# The real Cline and an app on the Vercel AI SDK. Cline calls its maker unasked, so it never has a network.
agents: $(VENV)/dev-installed .venv-agents/installed
	$(NEVER_ONLINE) env HARNESS_AGENTS=.venv-agents/node_modules $(BIN)/pytest tests/agents

.venv-agents/installed: tests/agents/package.json
	rm -rf $(@D) && mkdir $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

# Serve SmolLM2 with Ollama on loopback.
model:
	bash scripts/model.sh

# A bare environment, so that no credential variable of this machine is named in a recording.
record: $(VENV)/examples-installed
	env -i PATH="$$PATH" HOME="$$HOME" $(BIN)/harness record

bench: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks

# Time, memory and .harness/ at ten times the usual size.
growth: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.traces

# The error rates and stopping times in docs/reference/decisions.md.
simulate: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks.decisions

abuse: $(VENV)/dev-installed
	$(BIN)/python -m tests.abuse.kill --moments 200

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%-installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(call install,$(VENV),-c constraints.txt -e ".[$*]")
	touch $@
