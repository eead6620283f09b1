# make             wal2bq.so, for the server that PG_CONFIG names
# make OUT=DIR     DIR/wal2bq.so instead, so that builds for several servers can coexist
# make install
# make VERBOSE=1   prints the compiler's command lines
# make sanitize    the plugin's tests, under AddressSanitizer and UndefinedBehaviorSanitizer

PG_CONFIG ?= pg_config
SERVER := $(shell $(PG_CONFIG) --version --includedir-server | cksum | cut -d' ' -f1)
OBJECTS_DIR := $(or $(OUT),../.build/plugin)/objects-$(SERVER)
PYTEST ?= .build/venv/bin/pytest

MODULE_big = wal2bq
PGFILEDESC = "wal2bq - changes as JSON lines for BigQuery"
OBJS = $(patsubst %.c,$(OBJECTS_DIR)/%.o,$(wildcard *.c */*.c))
EXTRA_CLEAN = $(OBJECTS_DIR)

# Hidden symbols cannot be confused with the server's, and can be inlined across files.
PG_CPPFLAGS = -I. -MMD -MP
PG_CFLAGS = -fvisibility=hidden -flto=auto -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror) $(SANITIZERS)
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
include ../toolchain.mk

# The server's headers do not meet -Wextra.
override CPPFLAGS += -isystem $(includedir_server)

# The server's flags select its own C standard, and C90's placement of declarations.
override CFLAGS := $(filter-out -std=% -Wdeclaration-after-statement,$(CFLAGS)) $(C_STANDARD)

# PGXS defines the recipe that links $(shlib), so it cannot be silenced with "@".
ifndef VERBOSE
.SILENT:
endif

$(OBJECTS_DIR)/%.o: %.c Makefile ../toolchain.mk
	@echo "compile plugin/$<"
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -c -o $@ $<

-include $(OBJS:.o=.d)

# Links again when the server changes, even to one whose objects are older.
$(shlib): ../.build/plugin/server
../.build/plugin/server: FORCE
	@mkdir -p $(@D)
	@echo $(SERVER) | cmp -s - $@ || echo $(SERVER) > $@

ifdef OUT
.DEFAULT_GOAL := $(OUT)/wal2bq.so
$(OUT)/wal2bq.so: $(OBJS)
	$(LINK.shared) -o $@ $(OBJS) $(LDFLAGS) $(LDFLAGS_SL)
endif

# By default the ASan runtime initializes inside another library's newlocale, and the server deadlocks. An empty
# library linked with initfirst initializes it earlier, from a directory that the server's user can read.
sanitize:
	$(MAKE) OUT=../.build/plugin/sanitized SANITIZERS="-fsanitize=address,undefined -fno-sanitize-recover=all"
	cd .. && first=$$(mktemp -d) && trap 'rm -r $$first' EXIT && \
	$(CC) -shared -fsanitize=address -Wl,-z,initfirst -x c /dev/null -o $$first/first.so && chmod -R a+rX $$first && \
	PG_CONFIG=$(PG_CONFIG) WAL2BQ_PLUGIN=$$PWD/.build/plugin/sanitized/wal2bq.so \
		WAL2BQ_SERVER_PRELOAD=$$($(CC) -print-file-name=libasan.so):$$first/first.so $(PYTEST) test/plugin

.PHONY: FORCE sanitize
