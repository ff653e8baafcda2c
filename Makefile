PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GITHUB := .tools/github/node_modules/@octokit/openapi/generated/api.github.com.json

# The tests and benchmarks start Cutonce many times, and would compile it each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs savings bench soak eval clean

demo: $(VENV)/.product
	@$(BIN)/cutonce demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

quick: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The reference pages, from the schemas and the commands' help.
docs: $(VENV)/.product
	$(BIN)/python docs/generate.py

# What the proxy saves an agent.
savings: $(VENV)/.dev $(GITHUB)
	$(BIN)/python -m benchmarks.coding
	@echo
	$(BIN)/python -m benchmarks.office
	$(BIN)/python -m benchmarks.find $(GITHUB)
	@echo

bench: savings .tools/mcp-proxy/.peer .tools/fastmcp/.peer
	$(BIN)/python -m benchmarks.relay
	@echo
	$(BIN)/python -m benchmarks.scale
	@echo
	$(BIN)/python -m benchmarks.stalls
	@echo
	$(BIN)/python -m benchmarks.writes
	@echo
	$(BIN)/python -m benchmarks.sql

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.soak

# With a URL, the local model is not needed.
eval: $(VENV)/.dev $(if $(URL),,.tools/eval/.local)
	$(BIN)/python -m benchmarks.eval $(if $(URL),--url $(URL)) $(if $(MODEL),--model $(MODEL)) $(ARGS)

clean:
	rm -rf $(VENV) .tools dist .*_cache .hypothesis

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 15) else "Cutonce needs Python 3.11 to 3.14. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.product

$(GITHUB):
	PATH="$(CURDIR)/.tools/conda/bin:$$PATH" npm install --silent --no-package-lock --prefix .tools/github @octokit/openapi@24.0.0

# The proxies that the benchmark compares with, each in an environment of its own.
PEERS := mcp-proxy==0.13.0 fastmcp==4.2.10
.tools/%/.peer:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(filter $*==%,$(PEERS))
	@touch $@

.tools/eval/.local: benchmarks/eval/local/requirements.txt
	$(PYTHON) -m venv $(@D)/venv
	$(@D)/venv/bin/pip install --quiet --requirement $<
	@touch $@
