PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test speed

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,slides]'
	touch $@

demo: install
	$(BIN)/milbench run benchmarks/demo.yaml

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal

speed: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[speed]'
	$(BIN)/python -m benchmarks.speed $(SUITES)
