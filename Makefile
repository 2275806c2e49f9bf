# Each target installs what it needs into a virtual environment in this folder.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := pip install --quiet --disable-pip-version-check
LOCKED := --constraint constraints.txt
JS := clients/js
# A worker that has run out of tests takes some from another, so that they all end together.
WORKERS := --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo demo-web test test-unlocked test-versions test-flink test-portable test-web web-package fuzz lint lock bench reproduce clean

demo: .venv/installed
	$(BIN)/beam-ldp demo -o out/demo

# Needs Node 20. KEEP=1 leaves the sample page and the collector running until Ctrl-C.
demo-web: .venv/installed $(JS)/dist/beam-ldp.js
	rm -rf out/demo-web
	node $(JS)/demo/run.js out/demo-web $(if $(KEEP),--keep)

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(WORKERS)

# What `pip install .` gives today: a new environment, with the newest versions that are allowed.
test-unlocked:
	$(PYTHON) -m venv --clear .venv-unlocked
	.venv-unlocked/bin/$(INSTALL) . pytest
	.venv-unlocked/bin/pytest -m known_answers tests/core/test_calibration.py
	rm -rf out/demo-unlocked
	.venv-unlocked/bin/beam-ldp demo -o out/demo-unlocked

# The ends of what is supported. Name their Pythons if they are not on the PATH.
OLDEST ?= python3.11
NEWEST ?= python3.14
test-versions:
	$(call test-in,.venv-oldest,$(OLDEST),'apache-beam==2.76.*')
	$(call test-in,.venv-newest,$(NEWEST),--upgrade apache-beam)

define test-in
	$(2) -m venv $(1)
	$(1)/bin/$(INSTALL) --editable '.[dev]' $(3)
	OPENBLAS_NUM_THREADS=1 $(1)/bin/pytest $(WORKERS)
endef

# SHORT=1 leaves out the long tests.
test-flink: .venv/installed-dev
	$(MAKE) -C runners install
	$(BIN)/pytest -m 'engines$(if $(SHORT), and not long)'

# Prism listens on every interface, so the suite gets a network of its own, with only loopback.
# SHORT=1 leaves out the long tests, and JOB_ENDPOINT names a job server to use in Prism's place.
test-portable: .venv/installed-dev
	$(MAKE) -C runners namespaces install-portable
	$(if $(JOB_ENDPOINT),,unshare --map-root-user --net) \
		$(BIN)/pytest tests/portable -m 'portable$(if $(SHORT), and not long)'

# Needs Node 20 and Chromium. CHROMIUM names the browser if it is not /usr/bin/chromium.
test-web: .venv/installed-dev $(JS)/dist/beam-ldp.js
	cd $(JS) && npm run lint && npm test
	$(BIN)/pytest -m web

web-package: $(JS)/node_modules/.installed
	mkdir -p out
	cd $(JS) && npm pack --pack-destination ../../out

fuzz: .venv/installed-dev
	$(BIN)/$(INSTALL) $(LOCKED) --editable '.[fuzz]'
	OMP_NUM_THREADS=1 nice $(BIN)/python -m tests.fuzz

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Moves constraints.txt to the newest versions, and checks that each Python has wheels for them.
lock:
	$(PYTHON) -m venv .venv-lock
	.venv-lock/bin/$(INSTALL) --upgrade uv
	$(RESOLVE) --universal --python-version 3.11 --extra fuzz --upgrade --no-annotate \
		--custom-compile-command 'make lock' --output-file constraints.txt
	for version in 3.11 3.12 3.13 3.14; do \
		$(RESOLVE) --python-version $$version --only-binary :all: $(LOCKED) >/dev/null || exit; \
	done

RESOLVE := .venv-lock/bin/uv pip compile --quiet pyproject.toml --extra dev

bench: .venv/installed .venv-peers/installed .venv-released/installed
	$(BIN)/python -m benchmarks.oracles .venv-peers/bin/python
	$(BIN)/python -m benchmarks.shapes .venv-released/bin/python
	$(BIN)/python -m benchmarks.numbers
	$(BIN)/python -m benchmarks.strings .venv-peers/bin/python
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.driver
	$(BIN)/python -m benchmarks.tables
	$(BIN)/python -m benchmarks.hierarchies .venv-peers/bin/python
	$(BIN)/python -m benchmarks.devices
	$(BIN)/python -m benchmarks.aggregator
	$(BIN)/python -m benchmarks.blend
	$(MAKE) -C runners install
	$(BIN)/python -m benchmarks.engines
	$(BIN)/python -m benchmarks.collector

# Redraws docs/pictures/paper-*.png, and prints the tables of docs/reproduction.md.
reproduce: .venv/installed
	OMP_NUM_THREADS=1 nice $(BIN)/python -m benchmarks.reproduce

clean:
	rm -rf .venv .venv-* build dist out runners/.local $(JS)/node_modules $(JS)/dist

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/$(INSTALL) $(LOCKED) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/$(INSTALL) $(LOCKED) --editable '.[dev]'
	touch $@

$(JS)/node_modules/.installed: $(JS)/package-lock.json
	cd $(JS) && npm ci --ignore-scripts
	touch $@

$(JS)/dist/beam-ldp.js: $(JS)/node_modules/.installed $(wildcard $(JS)/src/*.ts $(JS)/src/*/*.ts)
	cd $(JS) && npm run build

.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/$(INSTALL) --requirement $<
	touch $@

# The first release, which some benchmarks compare with. It comes from this clone's history.
.venv-released/installed: constraints.txt
	$(PYTHON) -m venv --clear .venv-released
	git archive --output .venv-released/source.tar 73fab19
	.venv-released/bin/$(INSTALL) $(LOCKED) .venv-released/source.tar
	touch $@
