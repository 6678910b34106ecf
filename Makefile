# Each target sets up what it needs, in .venv, from Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --constraints constraints.txt
HAS_NODE := node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null
NODE_PACKAGES := node_modules $(addsuffix /node_modules,tests/acp tests/web examples/chat_page)
# The tests start hundreds of processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-python lint bench simulate torture node-packages constraints

run: .venv/run
	$(BIN)/turnlane serve $(ARGS)

test: .venv/dev node-packages
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

# The library's own tests under another Python: make test-python PYTHON=python3.15
test-python: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) .venv-python
	$(INSTALL) --python .venv-python --editable '.[postgres]' \
		hypothesis pytest pytest-asyncio pytest-timeout pytest-xdist
	.venv-python/bin/pytest --numprocesses 3 --dist worksteal -W error::DeprecationWarning:turnlane \
		tests/behaviour tests/waiting/test_[jqt]*.py tests/events tests/containment tests/release/test_formats.py $(ARGS)

lint: .venv/dev node-packages
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@if $(HAS_NODE); then npm run --silent check; else echo "Left out: tsc, which needs Node 22."; fi

bench: .venv-bench/peers
	.venv-bench/bin/python -m bench $(ARGS)

simulate: .venv/dev
	$(BIN)/python -m simulation $(or $(ARGS),--commands 10000000)
	$(BIN)/python -m simulation.planted

torture: .venv/dev
	$(BIN)/python -m torture $(or $(ARGS),--kills 1000 --store both)

constraints: $(BIN)/uv
	$(BIN)/uv export --quiet --all-extras --no-hashes --no-emit-project --no-annotate --no-header \
		--output-file constraints.txt
	rm uv.lock

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("turnlane needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/run: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python .venv --editable '.[pydantic-ai]'
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python .venv --editable '.[all]' --group dev
	@touch $@

.venv-bench/peers: pyproject.toml bench/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-bench
	$(INSTALL) --python .venv-bench --editable '.[postgres,mcpl,pydantic-ai,langgraph]' --requirements bench/requirements.txt
	@touch $@

node-packages:
	@if $(HAS_NODE); then $(MAKE) --no-print-directory --silent $(NODE_PACKAGES); fi

$(NODE_PACKAGES): %node_modules: %package-lock.json
	npm ci --prefix ./$* --no-audit --no-fund --loglevel error
	@touch $@
