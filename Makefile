PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/has-proximum
	@mkdir -p demo
	$(BIN)/python examples/first_look.py demo
	$(BIN)/proximum report --demo --out demo/report.html

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --dist loadfile

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	.ci/readme-example >.venv/readme_example.py
	$(BIN)/mypy .venv/readme_example.py
	$(BIN)/lint-imports

# LONG=1 adds the largest sizes, every shape of forest and the checks of quality, and takes hours.
bench: .venv/has-bench
	$(BIN)/python benchmarks/headline.py $(if $(LONG),,against_peers start_up)
	$(BIN)/python benchmarks/boosted.py
	$(BIN)/python benchmarks/explanations.py $(if $(LONG),,contrasts at_a_million)
	$(BIN)/python benchmarks/dispersion.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/survey.py $(if $(LONG),--long)
	$(if $(LONG),$(BIN)/python benchmarks/shift_power.py)
	$(BIN)/python benchmarks/reading.py

.venv/has-proximum: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# One stamp for each dependency group of pyproject.toml.
.venv/has-test .venv/has-lint .venv/has-bench: .venv/has-%: .venv/has-proximum
	$(BIN)/python -m pip install --quiet --editable '.[r,dask]' --group $*
	@touch $@
