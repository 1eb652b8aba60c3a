PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
STAMP := .venv/.installed

.PHONY: setup demo test quick lint bench head

setup: $(STAMP)

$(STAMP): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# `make demo AUDIO=folder`. The shell reads AUDIO from the environment, so any name is safe.
demo: $(STAMP)
	$(BIN)/genre-ray demo $${AUDIO:+--audio "$$AUDIO"}

test: $(STAMP)
	$(BIN)/pytest

quick: $(STAMP)
	$(BIN)/pytest -m 'not slow'

lint: $(STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# `make bench SONGS=folder LABELLED=source UNLABELLED=source` times your own music, not generated music.
bench: $(STAMP)
	$(BIN)/python -m benchmarks.speed $${SONGS:+--songs "$$SONGS"} \
		$${LABELLED:+--labelled "$$LABELLED"} $${UNLABELLED:+--unlabelled "$$UNLABELLED"} $(ROWS)

head: $(STAMP)
	$(BIN)/genre-ray head
