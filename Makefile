# Builds Berth's programs into build/bin. The other targets are in mk/.

BUILD ?= build
BIN := $(BUILD)/bin
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef \
	-Wno-missing-field-initializers $(if $(WERROR),-Werror)
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection -fPIE
BERTH_CPPFLAGS := -std=gnu17 -D_GNU_SOURCE -I. -isystem $(BUILD)/gen -isystem $(BUILD)/gen/proto
BERTH_CFLAGS = $(BERTH_CPPFLAGS) $(WARNINGS) $(HARDENING) -pthread $(CPPFLAGS) $(CFLAGS)
BERTH_LDFLAGS = -pthread -Wl,--as-needed,-z,relro,-z,now,-z,noexecstack $(CFLAGS) $(LDFLAGS)

sources_in = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

PROTOS := $(wildcard proto/*.proto)
PROTO_SOURCES := $(patsubst %.proto,$(BUILD)/gen/%.pb-c.c,$(PROTOS))
LIB := $(BUILD)/libberth.a
# It defines free(), so in the archive it would end up in every program.
HEAP_WIPE := $(call objects_of,lib/heap_wipe.c)
LIB_LIBS := -ljansson -lnats -lprotobuf-c -linih -lsqlite3 -levent -lcrypto -lseccomp

# Each program is every source file in its directory, and what it uses of lib/.
PROGRAMS := berth berth-api berth-scheduler berth-vmm-worker berth-gateway berth-credbroker berth-daemon berth-unpack
STATIC_PROGRAMS := berth-daemon berth-unpack
berth_DIR := cli
berth_LIBS := -lcurl -ljansson -larchive -lwslay -lhttp_parser -lbtrfsutil -lssl $(LIB_LIBS)
berth-api_DIR := services/api
berth-api_LIBS := -lmicrohttpd -ljansson -lwslay -lhttp_parser -lz -lssl $(LIB_LIBS)
berth-scheduler_DIR := services/scheduler
berth-scheduler_LIBS := $(LIB_LIBS)
berth-vmm-worker_DIR := services/vmm-worker
berth-vmm-worker_LIBS := -lcurl -lzstd -lbtrfsutil -lmnl -ljansson -larchive -lhttp_parser $(LIB_LIBS)
berth-gateway_DIR := services/gateway
berth-gateway_LIBS := -lnftnl -lmnl -levent -levent_pthreads -lssl -lcares -lldns -lhttp_parser -ljansson -lz \
	$(LIB_LIBS)
berth-credbroker_DIR := services/credbroker
berth-credbroker_LIBS := -lcurl -ljansson -lcares -levent $(LIB_LIBS)
berth-daemon_DIR := guest
berth-daemon_LIBS := -lprotobuf-c
berth-unpack_DIR := unpack
berth-unpack_LIBS := -larchive -lacl -lz -lzstd -llzma -lbz2 -lnettle -ljansson -lprotobuf-c

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(addprefix $(BIN)/,$(PROGRAMS))

clean:
	rm -rf $(BUILD)

$(addprefix $(BIN)/,$(PROGRAMS)): $(BIN)/%: $$(call objects_of,$$(call sources_in,$$($$*_DIR))) $(LIB)
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(BERTH_LDFLAGS) $(if $(filter $*,$(STATIC_PROGRAMS)),-static-pie,-pie) \
		-o $@ $(filter %.o,$^) $(LIB) $($*_LIBS)

$(addprefix $(BIN)/,$(filter-out $(STATIC_PROGRAMS),$(PROGRAMS))): $(HEAP_WIPE)

$(LIB): $(filter-out $(HEAP_WIPE),$(call objects_of,$(call sources_in,lib))) $(PROTO_SOURCES:.c=.o)
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(CC) $(BERTH_CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/gen/%.pb-c.o: $(BUILD)/gen/%.pb-c.c
	@$(CC) $(BERTH_CPPFLAGS) $(HARDENING) $(CFLAGS) -c -o $@ $<

$(PROTO_SOURCES) $(PROTO_SOURCES:.c=.h) &: $(PROTOS)
	@mkdir -p $(BUILD)/gen/proto
	@echo "  PROTO $(PROTOS)"
	@protoc --proto_path=proto --c_out=$(BUILD)/gen/proto $(PROTOS)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
include $(sort $(wildcard mk/*.mk))
