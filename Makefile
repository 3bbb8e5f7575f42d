PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: test quick lint demo bench install runners

test: $(INSTALLED)
# The tests start `gate` hundreds of times, so it must not be compiled anew where Python is told to cache nothing.
	$(BIN)/python -m compileall -q gate
	$(BIN)/python -m pytest -q -n auto --dist loadgroup

# The tests that need no package index, no browser and no lab.
# It installs nothing, even after a change to pyproject.toml, so that it works offline.
quick:
	@test -x $(BIN)/python || { echo 'error: run `make install` first' >&2; exit 2; }
	$(BIN)/python -m pytest -q -n auto @tests/quick.txt

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(INSTALLED)
	@$(BIN)/python examples/demo.py

bench: $(INSTALLED)
	status=0; for name in check growth plugin audit results matrix causes prove shortcuts history simulation; do \
		$(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

install: $(INSTALLED)

# Vitest and Jest. Without them, `make test` skips the tests that start them.
runners: .tools/node/package.json

.tools/node/package.json: tests/runners/node/package.json
	mkdir -p $(@D)
	cp $< $@
	npm install --prefix $(@D) --no-audit --no-fund --ignore-scripts || { rm $@; exit 1; }

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@
