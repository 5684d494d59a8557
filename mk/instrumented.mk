# The source again, compiled with sanitizers, and with libFuzzer's coverage too. Tests link these archives.

SANITIZE ?= address,undefined
FUZZ_CC ?= $(filter ccache,$(CC)) clang

# Not position independent, because older sanitizer runtimes crash under the address randomisation of newer kernels.
SANITIZERS := -g -fno-omit-frame-pointer -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -no-pie
SANITIZED_CFLAGS = $(BERTH_CPPFLAGS) $(WARNINGS) -pthread $(CPPFLAGS) $(filter-out -no-pie,$(SANITIZERS))
SANITIZED := $(BUILD)/sanitized
FUZZED := $(BUILD)/fuzzed

# A test links the programs whose directory holds it or whose headers it includes, and the helpers that lie beside it.
programs_of = $(foreach p,$(PROGRAMS),$(if $(filter tests/unit/$($(p)_DIR)/% $($(p)_DIR)/%, \
	$(1) $(shell sed -n 's/^.include "\(.*\)".*/\1/p' $(1))),$(p)))
archives_of = $(foreach p,$(call programs_of,$(2)) lib,$(1)/$(p).a)
libraries_of = $(foreach p,$(call programs_of,$(1)),$($(p)_LIBS)) $(LIB_LIBS)
helpers_of = $(filter-out $(dir $(1))test_%,$(wildcard $(dir $(1))*.c))
members_of = $(patsubst %.c,$(1)/%.o,$(filter-out %/main.c,$(call sources_in,$($(2)_DIR))))
lib_DIR := lib

# The tree $(1) holds everything again, compiled by $(2).
define instrumented_tree
$(1)/%.o: %.c | $$(PROTO_SOURCES)
	@mkdir -p $$(@D)
	@echo "  CC    $$< ($(notdir $(1)))"
	@$(2) $$(SANITIZED_CFLAGS) -MD -MP -c -o $$@ $$<

$(1)/lib.a: $$(PROTO_SOURCES:.c=.o)
$(foreach p,$(PROGRAMS) lib,$(1)/$(p).a): $(1)/%.a: $$$$(call members_of,$(1),$$$$*)
	@mkdir -p $$(@D)
	@rm -f $$@
	@$$(AR) rcs $$@ $$^

-include $$(shell find $(1) -name '*.d' 2>/dev/null)
endef

# Optimising the first would take longer than its tests do.
$(eval $(call instrumented_tree,$(SANITIZED),$$(CC) -O0))
$(eval $(call instrumented_tree,$(FUZZED),$$(FUZZ_CC) -O1 -fsanitize=fuzzer-no-link))

# Links the prerequisites with the compiler $(1) and the libraries that the source $(2) needs.
define link_test
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(1) -pthread $(SANITIZERS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(call libraries_of,$(2))
endef
