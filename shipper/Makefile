# The shipper, and the C test programs that link against it.
#
#   BUILD=DIR                    build there, and leave ./wal2bq alone
#   WERROR=1                     treat warnings as errors
#   SANITIZE=address,undefined   or thread; builds in a directory of its own

comma := ,
DEFAULT_BUILD := ../.build/shipper
BUILD := $(DEFAULT_BUILD)$(if $(SANITIZE),-$(subst $(comma),-,$(SANITIZE)))
PREFIX ?= /usr/local
FIRST_SEED ?= 1
HISTORIES ?= 100000
include ../toolchain.mk
VERSION := $(shell sed -n 's/^  "version": "\(.*\)",/\1/p' ../META.json)

LIBRARIES := glib-2.0 libpq libcurl libnghttp2 json-c openssl libisal libmicrohttpd libsystemd
LIBRARY_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(LIBRARIES)))
LIBRARY_LINKS := $(shell pkg-config --silence-errors --libs $(LIBRARIES))

CFLAGS ?= $(if $(SANITIZE),-O1 -g,-O2 -g -flto=auto -fstack-protector-strong -D_FORTIFY_SOURCE=2)
LANGUAGE_FLAGS := $(C_STANDARD) -D_GNU_SOURCE -pthread -I../shipper -I../plugin --embed-dir=../sql $(LIBRARY_FLAGS) \
	-DWAL2BQ_VERSION=\"$(VERSION)\" -Wall -Wextra -Wno-missing-field-initializers
ALL_FLAGS := $(LANGUAGE_FLAGS) $(if $(WERROR),-Werror) $(CPPFLAGS) $(CFLAGS) \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
LINK = $(CC) $(ALL_FLAGS) -Wl,-z,relro,-z,now $(LDFLAGS) -o $@ $^ $(LIBRARY_LINKS) -lm

MODULES := *
SOURCES := $(wildcard $(MODULES:%=../shipper/%/*.c) ../plugin/format/*.c)
OBJECTS := $(SOURCES:../%.c=$(BUILD)/%.o)
UNIT_TESTS := $(patsubst ../%.c,$(BUILD)/%,$(wildcard ../test/unit/test_*.c))

.PHONY: all unit simulate install clean tidy always
.DELETE_ON_ERROR:
.PRECIOUS: $(BUILD)/%.o $(BUILD)/test/%

all: $(if $(filter $(DEFAULT_BUILD),$(BUILD)),wal2bq,$(BUILD)/wal2bq)

wal2bq: $(BUILD)/wal2bq
	@install $< $@

$(BUILD)/wal2bq: $(BUILD)/shipper/main.o $(BUILD)/libwal2bq.a
	@echo "link $@"
	@$(LINK)

$(BUILD)/test/%: $(BUILD)/test/%.o $(BUILD)/libwal2bq.a
	@echo "link $@"
	@$(LINK)

$(BUILD)/simulator: $(patsubst ../%.c,$(BUILD)/%.o,$(wildcard ../test/simulator/*.c)) $(BUILD)/libwal2bq.a
	@echo "link $@"
	@$(LINK)

$(BUILD)/libwal2bq.a: $(OBJECTS) $(BUILD)/members
	@rm -f $@
	@$(AR) qcs $@ $(OBJECTS)

$(BUILD)/%.o: ../%.c $(BUILD)/flags
	@echo "compile $*.c"
	@mkdir -p $(@D)
	@$(CC) $(ALL_FLAGS) -MMD -MP -c -o $@ $<

# These two files change only when their text does, so that new flags or a removed source rebuild what they affect.
write_if_changed = mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

$(BUILD)/flags: always
	@pkg-config --print-errors --exists $(LIBRARIES) || { echo "docs/install.md lists the packages to install" >&2; false; }
	@$(call write_if_changed,$(CC) $(ALL_FLAGS) $(LDFLAGS))

$(BUILD)/members: always
	@$(call write_if_changed,$(OBJECTS))

unit: $(UNIT_TESTS:%=run/%)

run/%: %
	@cd .. && $(abspath $<) && echo "passed $(notdir $<)"

simulate: $(BUILD)/simulator
	@$< $(FIRST_SEED) $(HISTORIES)

tidy: $(patsubst ../%,tidy/%,../shipper/main.c $(SOURCES))

tidy/%:
	@$(CLANG_TIDY) --quiet ../$* -- $(LANGUAGE_FLAGS) -fno-caret-diagnostics

install: $(BUILD)/wal2bq
	packaging/install-shipper $< "$(DESTDIR)" "$(PREFIX)"

clean:
	rm -rf wal2bq $(DEFAULT_BUILD) $(DEFAULT_BUILD)-*

-include $(wildcard $(OBJECTS:.o=.d) $(BUILD)/shipper/main.d $(BUILD)/test/*/*.d)
