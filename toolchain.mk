# The required C toolchain. Include it after CC has its final value.

C_STANDARD := -std=gnu23
export CLANG_FORMAT ?= clang-format-22
export CLANG_TIDY ?= clang-tidy-22

# Goals that compile nothing skip the check. Clang is accepted because libFuzzer needs it.
ifneq ($(filter-out clean dist lint-modules,$(or $(MAKECMDGOALS),all)),)
COMPILER_IS_SUPPORTED := $(shell printf '\043if __clang_major__ >= 22 || __GNUC__ >= 16\nsupported\n\043endif\n' | \
	$(CC) -E -P -x c - 2>/dev/null)
ifneq ($(strip $(COMPILER_IS_SUPPORTED)),supported)
$(error wal2bq needs GCC 16 or later, but CC=$(CC) is $(or $(shell $(CC) -dumpversion 2>/dev/null | sed 's/^/version /'),not installed). \
	docs/install.md says how to install it)
endif
endif
