PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo fleet test test-slow test-fleet test-firefox test-newest lint docs chaos bench peers

demo: .venv/installed
	@$(BIN)/agentd demo

# Temporal's dev server, PostgreSQL and three replicas, until Ctrl-C.
fleet: .venv/installed
	@$(BIN)/python -m deploy.local_fleet

test: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal -q --ignore tests/guest

test-slow: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 8 -q --ignore tests/guest -m slow

# The tests of the listener and of both clients, with each daemon as two replicas behind a load balancer.
FLEET_TESTS ?= tests/listener tests/ui
test-fleet: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -q -m "not by_hand" --replicas 2 $(FLEET_TESTS)

# The web client's tests, in Firefox. It takes the Playwright that `make peers` installs.
WEB_TESTS ?= tests/ui/test_web_*.py tests/listener/page/test_in_a_browser.py
test-firefox: .venv/installed
	PYTHONPATH=.peers/playwright $(BIN)/pytest -n auto --maxprocesses 8 -q -m slow --browser firefox $(WEB_TESTS)

# The quick tests, on the newest versions that pyproject.toml allows, which are what `pip install .` takes.
# A .pth file lends the test tools from .venv, so those stay pinned.
NEWEST := .venv-newest
NEWEST_TESTS ?= tests
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
test-newest: .venv/installed
	$(PYTHON) -m venv --clear $(NEWEST)
	$(NEWEST)/bin/pip install --quiet --disable-pip-version-check --editable '.[azure,bedrock,bundle,local,otel,temporal,vertex]'
	$(BIN)/python $(SITE_PACKAGES) >"$$($(NEWEST)/bin/python $(SITE_PACKAGES))/test-tools.pth"
	@echo "Versions that differ from constraints.txt:"
	@$(NEWEST)/bin/pip freeze --local --exclude-editable | grep -vixFf constraints.txt || echo "None."
	$(NEWEST)/bin/python -m pytest -n auto --maxprocesses 8 -q --ignore tests/guest $(NEWEST_TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the reference pages from the declarations in the source.
docs: .venv/installed
	$(BIN)/python docs/generate.py

chaos: .venv/installed
	$(BIN)/python -m tests.chaos

bench: .venv/installed
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.agentdojo
	$(BIN)/python -m benchmarks.bfcl
	$(BIN)/python -m benchmarks --chart docs/images/benchmarks.svg

# Other people's servers and clients, for the tests that otherwise skip. Needs Node 20 or later.
peers:
	npm install --prefix .peers --no-audit --no-fund --no-package-lock --ignore-scripts --loglevel error \
		@modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31 \
		@modelcontextprotocol/sdk@1.32.3 @a2a-js/sdk@1.3.0 vite@8.3.4 axe-core@4.14.1
	$(PYTHON) -m venv .peers/git
	.peers/git/bin/pip install --quiet --disable-pip-version-check mcp-server-git==2026.10.19 mcp==2.4.1
	@# From 1.65 on, it sends a BiDi command that Firefox 153 ESR lacks, and can open no page.
	.peers/git/bin/pip install --quiet --disable-pip-version-check --upgrade --target .peers/playwright playwright==1.64.1

include deploy/guest.mk

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	@echo "Installing into .venv ..."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
