# The demo, the tests and the benchmarks; docs/testing.md describes each target.

VENV := .build/venv
PYTHON := PYTHONPATH=test:test/bigquery $(VENV)/bin/python
PYTEST := $(VENV)/bin/pytest -c test/pytest.ini -o cache_dir=$(CURDIR)/.build/pytest -n 3 --dist worksteal $(PYTEST_FLAGS)
SUITES := $(wildcard $(addprefix test/,e2e cli cloud source plugin lint bigquery/tests))
QUICK := -m 'not slow'

# 15.18 is from before output_plugin_libraries.
VERSIONS ?= 14 15 16 17 18 15.18
SANITIZERS ?= address,undefined thread
# Under the realistic profile a test mostly waits.
REALISTIC_WORKERS ?= 6

export PG_CONFIG

.PHONY: prerequisites postgis-prerequisites lint-prerequisites venv testable demo test test-full test-plugin test-matrix test-sanitize
.PHONY: test-asserts test-upgrade test-live test-peer simulate-mutants torture torture-mutants limits limits-copy soak
.PHONY: test-deployment test-realistic torture-realistic torture-scenarios
.PHONY: bench-prerequisites bench bench-baseline bench-cost bench-wide fuzz

prerequisites:
	@test/harness/prerequisites

postgis-prerequisites: prerequisites
	@major=$$($(PG_CONFIG) --version | grep -oE '[0-9]+' | head -1); \
		test/harness/prerequisites postgresql-$$major-postgis-3 postgresql-$$major-postgis-3-scripts

lint-prerequisites:
	@test/harness/prerequisites clang-format-22 clang-tidy-22

venv: $(VENV)/ready

$(VENV)/ready: test/requirements.txt .python-version | prerequisites
	@test/harness/require-version python $(VENV)/bin/python 2>/dev/null || \
		{ test/harness/require-version python && python3 -m venv --clear $(VENV); }
	@echo "install $< into $(VENV)"
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --only-binary :all: --requirement $<
	@touch $@

testable: prerequisites venv all

demo: testable
	@$(PYTHON) test/demo/demo.py

test: testable unit
	$(PYTEST) $(QUICK) $(SUITES)

test-full: testable postgis-prerequisites unit
	$(PYTEST) $(SUITES)

test-plugin: prerequisites venv
	for version in $(VERSIONS); do test/harness/other-postgres $$version $(PYTEST) $(QUICK) test/plugin || exit; done

test-matrix: testable
	for version in $(VERSIONS); do \
		test/harness/other-postgres $$version $(PYTEST) $(QUICK) test/e2e test/source test/plugin || exit; \
	done

# GLib's slice allocator would hide its blocks from the sanitizers.
test-sanitize: export G_SLICE := always-malloc
test-sanitize: export TSAN_OPTIONS := suppressions=$(CURDIR)/test/harness/tsan.supp
test-sanitize: testable
	for sanitizer in $(SANITIZERS); do \
		build=$(CURDIR)/.build/sanitize-$$(echo $$sanitizer | tr , -); \
		$(MAKE) shipper unit SANITIZE=$$sanitizer BUILD=$$build && \
		WAL2BQ_SHIPPER=$$build/wal2bq $(PYTEST) $(QUICK) test/e2e test/cli || exit; \
	done
	$(MAKE) -C plugin sanitize

test-asserts: testable
	test/harness/other-postgres asserting $(PYTEST) $(QUICK) test/plugin test/e2e
	WAL2BQ_DISCARD_CACHES=1 test/harness/other-postgres asserting $(PYTEST) $(QUICK) --timeout 1800 \
		test/plugin --ignore test/plugin/test_values.py

test-realistic: testable
	WAL2BQ_BIGQUERY_PROFILE=realistic $(PYTEST) -n $(REALISTIC_WORKERS) $(QUICK) --timeout 3600 test/e2e

test-upgrade: testable
	$(PYTEST) test/upgrade

DEPLOYMENT_TOOLS := .build/deployment-tools

$(DEPLOYMENT_TOOLS)/ready: test/deployment/install-tools test/deployment/requirements.txt | venv
	@test/harness/prerequisites systemd
	test/deployment/install-tools $(DEPLOYMENT_TOOLS)
	@touch $@

# By file, so that only one worker builds the clone for the quick start.
test-deployment: testable $(DEPLOYMENT_TOOLS)/ready
	PYTHONPATH=$(CURDIR)/$(DEPLOYMENT_TOOLS)/python $(PYTEST) --dist loadfile test/deployment

test-live: testable
	@[ -n "$$WAL2BQ_LIVE_PROJECT" ] && [ -n "$$WAL2BQ_LIVE_LOCATION" ] || \
		{ echo "Set WAL2BQ_LIVE_PROJECT and WAL2BQ_LIVE_LOCATION; see docs/testing.md." >&2; false; }
	$(PYTHON) -m live.smoke
	$(PYTEST) $(QUICK) --timeout 7200 test/e2e test/live

test-peer: testable
	test/peer/run

simulate-mutants: prerequisites venv
	$(PYTHON) -m simulator.mutants

torture: testable
	$(PYTHON) -m torture.run $(TORTURE_FLAGS)

torture-scenarios: testable
	$(PYTHON) -m torture.run --scenarios $(TORTURE_FLAGS)

torture-realistic: testable
	WAL2BQ_BIGQUERY_PROFILE=realistic $(PYTHON) -m torture.run --variant merge-stream-wal2bq --seconds 150 $(TORTURE_FLAGS)

torture-mutants: testable
	$(PYTHON) -m torture.mutants

limits: testable
	$(PYTEST) -n 0 --capture no --timeout 3600 test/torture/test_limits.py

limits-copy: testable
	$(PYTHON) test/bench/large_copy.py $(LIMITS_FLAGS)

soak: testable
	$(PYTHON) -m torture.soak $(SOAK_FLAGS)

bench-prerequisites: prerequisites
	@test/harness/require-version java
	@test/harness/require-version maven
	@test/harness/prerequisites postgresql-$$($(PG_CONFIG) --version | grep -oE '[0-9]+' | head -1)-wal2json

bench: testable bench-prerequisites
	$(PYTHON) test/bench/run $(if $(BASELINE),--baseline $(BASELINE)) $(BENCH_FLAGS)
	$(PYTHON) test/bench/cost.py

bench-baseline: testable
	@[ -n "$(BASELINE)" ] || { echo "Set BASELINE to a git revision; see docs/testing.md." >&2; false; }
	$(PYTHON) test/bench/run baseline --baseline $(BASELINE) $(BENCH_FLAGS)

bench-cost: testable
	$(PYTHON) test/bench/cost.py

bench-wide: testable bench-prerequisites
	$(PYTHON) test/bench/run wide functions $(BENCH_FLAGS)

fuzz:
	@test/harness/prerequisites clang-22 libclang-rt-22-dev
	test/fuzz/run $(FUZZ_SECONDS)
