# make            plugin/wal2bq.so (PG_CONFIG chooses the server) and shipper/wal2bq
# make install    both; or install-plugin, install-shipper (DESTDIR, PREFIX)
# make deb, dist  Debian packages and the PGXN archive, in .build/dist
# make lint       formatting, static analysis and types
# test/tests.mk has demo, test and bench.

include toolchain.mk

PG_CONFIG ?= pg_config
VERSION := $(shell sed -n 's/^  "version": "\(.*\)",/\1/p' META.json)
DIST := .build/dist

MAKEFLAGS += --no-print-directory
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
IN_PLUGIN = $(JOBS) -C plugin PG_CONFIG="$(PG_CONFIG)"
IN_SHIPPER = $(JOBS) -C shipper $(if $(filter command line,$(origin BUILD)),BUILD="$(abspath $(BUILD))")

.PHONY: all plugin shipper install install-plugin install-shipper unit simulate deb dist clean
.PHONY: lint lint-format lint-tidy lint-python lint-modules

# The parts build in parallel within themselves; two goals at once would share a build directory.
.NOTPARALLEL:

all: plugin shipper

plugin:
	@$(MAKE) $(IN_PLUGIN)

shipper:
	@$(MAKE) $(IN_SHIPPER)

install: install-plugin install-shipper

install-plugin: plugin
	@$(MAKE) $(IN_PLUGIN) install

install-shipper: shipper
	@$(MAKE) $(IN_SHIPPER) install

unit:
	@$(MAKE) $(IN_SHIPPER) unit simulate HISTORIES=2000

simulate:
	@$(MAKE) $(IN_SHIPPER) simulate

deb: all
	MAKE="$(MAKE)" PG_CONFIG="$(PG_CONFIG)" shipper/packaging/build-debs $(VERSION) $(DIST)

dist:
	@mkdir -p $(DIST)
	git archive --prefix=wal2bq-$(VERSION)/ --output=$(DIST)/wal2bq-$(VERSION).zip HEAD

clean:
	@$(MAKE) $(IN_PLUGIN) clean
	@$(MAKE) $(IN_SHIPPER) clean
	rm -rf $(DIST)

-include test/tests.mk

lint: lint-modules lint-format lint-python lint-tidy

lint-format: lint-prerequisites
	$(CLANG_FORMAT) --dry-run --Werror $$(find plugin shipper test -name '*.[ch]')

lint-modules:
	python3 test/lint/check_modules.py

lint-tidy: lint-prerequisites
	@$(MAKE) $(IN_SHIPPER) --keep-going --output-sync tidy
	find plugin -name '*.c' -not -path 'plugin/format/*' | xargs -P$$(nproc) -I{} $(CLANG_TIDY) --quiet {} -- \
		$(C_STANDARD) -D_GNU_SOURCE -fno-caret-diagnostics -Iplugin -isystem "$$($(PG_CONFIG) --includedir-server)"

lint-python: venv
	.build/venv/bin/ruff check --cache-dir .build/ruff plugin test
	.build/venv/bin/ruff format --cache-dir .build/ruff --check plugin test
	MYPYPATH=test:test/bigquery .build/venv/bin/mypy --cache-dir .build/mypy --explicit-package-bases \
		--disallow-untyped-defs --ignore-missing-imports --exclude '/(test_[^/]*|conftest)\.py$$' plugin test
