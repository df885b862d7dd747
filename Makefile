PORT ?= 8000
STUDIES ?= demo
BIN := .venv/bin
VERSION := $(shell cat .python-version)
HAS_VERSION := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2> /dev/null
# timeloop is pure Python, but has no wheel.
INSTALL := $(BIN)/pip install --no-warn-conflicts --only-binary :all: --no-binary timeloop
NPM := PATH="$(CURDIR)/$(BIN):$$PATH" npm --prefix apps/ohif run --silent

.PHONY: serve test lint types benchmark

serve: .venv/ready $(if $(filter demo,$(STUDIES)),demo)
	$(BIN)/biatrial serve "$(STUDIES)" --port $(PORT)

test: .venv/ready .venv/test-tools
	$(NPM) test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/ready .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(NPM) lint

# The viewer's types for the server's routes. `make lint` checks that they are current.
types: .venv/ready
	$(NPM) types

benchmark: .venv/ready .venv/test-tools
	$(BIN)/python -m benchmarks.speed

demo:
	cp -R sample-data/images demo

# An environment of the right Python is kept, with any CPU build of torch that is already in it.
.venv/python-$(VERSION):
	@$(BIN)/python $(HAS_VERSION) || for python in \
		$(PYTHON) python$(VERSION) python3 "$$(uv python find $(VERSION) 2> /dev/null)"; do \
		"$$python" $(HAS_VERSION) && { "$$python" -m venv --clear .venv || exit; break; }; \
	done; \
	$(BIN)/python $(HAS_VERSION) || { \
		echo "biatrial needs Python $(VERSION), as some of its libraries have no build for a later one."; \
		echo "Get it with 'uv python install $(VERSION)', 'pyenv install $(VERSION)' or your system's"; \
		echo "package python$(VERSION). If it is not on the PATH, run: make PYTHON=/path/to/python"; \
		exit 1; \
	} >&2
	@touch $@

.venv/libraries: .venv/python-$(VERSION) requirements.txt requirements-no-deps.txt
	$(INSTALL) -r requirements.txt
	$(INSTALL) --no-deps -r requirements-no-deps.txt
	@touch $@

.venv/ready: .venv/libraries pyproject.toml $(wildcard apps/ohif/*.*) $(shell find apps/ohif/src)
	$(BIN)/pip install --no-deps --editable .
	@touch $@

.venv/test-tools: .venv/libraries requirements-dev.txt
	$(INSTALL) -r requirements.txt -r requirements-dev.txt
	@touch $@
