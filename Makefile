PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: demo test lint benchmark soak

demo: .venv/demo
	$(BIN)/python examples/demo.py

test: .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict askrank
	$(BIN)/lint-imports

benchmark: .venv/dev
	$(BIN)/python benchmarks/rivals.py $(DATA)/flickr8k-dev/queries.jsonl $(DATA)/flickr8k-dev/media --plot docs/speed.png
	$(BIN)/python benchmarks/schedules.py
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/large_library.py --items 1000000 --files 100000
	$(BIN)/python benchmarks/long_video.py

soak: .venv/dev
	$(BIN)/python -m benchmarks.soak
	$(BIN)/python -m benchmarks.kills

.venv/demo .venv/dev: .venv/%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
