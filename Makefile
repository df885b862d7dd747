PYTHON ?= python3
PORT ?= 8000
STUDIES ?= demo
BIN := .venv/bin

.PHONY: serve test lint benchmark

serve: .venv/ready $(if $(filter demo,$(STUDIES)),demo)
	$(BIN)/biatrial serve "$(STUDIES)" --port $(PORT)

test: .venv/ready-to-test
	$(BIN)/pytest

lint: .venv/ready-to-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/ready-to-test
	$(BIN)/python -m benchmarks.speed

demo:
	cp -R sample-data/images demo

# MONAI Label is installed without its dependencies: requirements.txt has those that it starts
# with, and the rest are gigabytes that take a compiler to install.
.venv/ready: Makefile requirements.txt pyproject.toml apps/ohif/build.py
	$(PYTHON) -m venv .venv
	grep -v -e '^monailabel' -e '^-e' requirements.txt > .venv/requirements.txt
	$(BIN)/pip install --quiet --no-warn-conflicts -r .venv/requirements.txt
	$(BIN)/pip install --quiet --no-deps -r requirements.txt
	touch $@

.venv/ready-to-test: .venv/ready requirements-dev.txt
	$(BIN)/pip install --quiet --no-warn-conflicts -r .venv/requirements.txt -r requirements-dev.txt
	touch $@
