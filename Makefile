# Needs Python 3.11 or later and make. Everything else is installed into .venv on first use.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint clean

demo: .venv/.base
	$(BIN)/spikedet demo -o demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv demo

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing spikedet into .venv; the first time takes a minute or two."
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing spikedet with PyTorch and the development tools into .venv; the first time takes some minutes."
	$(INSTALL) '.[train,events,nir,fpga,dev]'
	@# The tests use only these two libraries' neurons, which need none of their large dependencies.
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps spikingjelly==2.0.0 sinabs==3.1.3
	touch $@ .venv/.base
