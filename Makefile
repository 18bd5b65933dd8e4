# One command for each everyday job, over the presets in CMakePresets.json. See docs/building.md.

JOBS ?= $(shell nproc)
BUILD = cmake --build --parallel $(JOBS) --preset

.PHONY: all demo test test-full test-integration sanitize race-check lint format dist clean configure
.NOTPARALLEL:

all: configure
	$(BUILD) default

demo: configure
	$(BUILD) default --target frit_program
	scripts/demo

test: all
	ctest --parallel $(JOBS) --preset default

test-full: all
	ctest --parallel $(JOBS) --preset full

test-integration: all
	scripts/test-integration

sanitize:
	@scripts/install-deps
	cmake --preset sanitize --log-level=WARNING
	$(BUILD) sanitize
	ctest --parallel $(JOBS) --preset sanitize

race-check:
	@scripts/install-deps
	cmake --preset threads --log-level=WARNING
	$(BUILD) threads
	build-threads/bin/test_threads

lint: configure
	@scripts/install-deps lint
	JOBS=$(JOBS) scripts/lint

format:
	@scripts/install-deps lint
	scripts/lint format

dist: all
	@scripts/install-deps dist
	scripts/make-dist build dist

clean:
	rm -rf build build-sanitize build-threads build-fuzz dist

configure:
	@scripts/install-deps
	cmake --preset default --log-level=WARNING
