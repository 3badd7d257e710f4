PYTHON ?= python3
BIN := .venv/bin

# Passed on through the environment, so that quotes and dollars in them stay text.
override PHOTOS := $(or $(value PHOTOS),.demo/photos)
override QUERY := $(or $(value QUERY),a cat)
export PHOTOS QUERY

.PHONY: install demo test test-windows test-macos test-small test-lowest lint faults chaos marathon vigil bench bench-gpu bench-quality

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[cluster,ocr,dev,bench]'
	touch $@

.demo/photos: | .venv/installed
	mkdir -p $@.partial
	samples="$$($(BIN)/python -c 'import skimage.data; print(skimage.data.data_dir)')" && \
	for name in astronaut.png brick.png camera.png chelsea.png coffee.png coins.png grass.png \
	    hubble_deep_field.jpg motorcycle_left.png rocket.jpg; do cp "$$samples/$$name" $@.partial || exit; done
	mv $@.partial $@

demo: install .demo/photos
	$(BIN)/indexer build --index .demo/index -- "$$PHOTOS"
	$(BIN)/indexer search --index .demo/index --top 5 --in "$$PHOTOS" -- "$$QUERY"

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder -ra
	$(BIN)/pytest -m alone -ra tests/faults

test-windows:
	.ci/wine python -m pytest -ra $(or $(OPTIONS),@tests/platforms/portable.txt)

test-macos: install
	LIKE_MACOS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 -ra tests/faults tests/indexing/watch

test-small:
	.ci/small $(OPTIONS)

test-lowest:
	.ci/lowest $(OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A kill, and then a full disk, at every turning point of the writes of a build, a segment and an import.
faults: install
	COLD=1 FAULT_POINTS=100000 $(BIN)/pytest --numprocesses 2 --timeout 0 tests/faults/test_kills.py tests/faults/test_codes.py -k 'any_call or any_write'

chaos marathon vigil: install
	$(BIN)/python -m tests.long.$@ $(OPTIONS)

bench: install
	$(BIN)/python -m benchmarks $(OPTIONS)

bench-gpu bench-quality: install
	$(BIN)/python -m benchmarks --rows $(@:bench-%=%) $(OPTIONS)
