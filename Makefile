# make FAULTS=1 builds a library for tests, whose protocol rules can be switched off.
# To build elsewhere: make -f /path/to/Makefile

top := $(dir $(firstword $(MAKEFILE_LIST)))
sources := $(patsubst $(top)%,%,$(wildcard $(top)src/*.c $(top)src/*/*.c))

MODULE_big = hotcache
OBJS = hotcache.o $(sources:.c=.o)
EXTENSION = hotcache
DATA = hotcache--1.0.sql
PGFILEDESC = "hotcache - transactional cache of rows and lists"

PG_CPPFLAGS = -I$(top)src $(if $(FAULTS),-DHC_FAULTS)
PG_CFLAGS = -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Wno-sign-compare \
	-Wno-declaration-after-statement -fno-semantic-interposition -fno-plt

# For make installcheck. The tests in t/ need servers of their own: see scripts/test.
REGRESS = $(sort $(basename $(notdir $(wildcard $(top)sql/*.sql))))
ISOLATION = $(sort $(basename $(notdir $(wildcard $(top)specs/*.spec))))
REGRESS_OPTS = --load-extension=hotcache --no-locale --encoding=UTF8
ISOLATION_OPTS := $(REGRESS_OPTS)

# A folder of src/ names the libraries that it needs in its own libs.mk.
include $(wildcard $(top)src/*/libs.mk)

# Nothing here is worth inlining into a JIT-compiled query.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# Calls between our own files then take no detour through a table of addresses.
ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,-Bsymbolic-functions
endif

# Only sources are looked for there: its objects may be for another server.
srcdir := $(top)
override VPATH =
vpath %.c $(top)
vpath %.sql $(top)
vpath %.control $(top)

$(OBJS): $(wildcard $(top)src/*.h $(top)src/*/*.h) | object-folders

.PHONY: object-folders
object-folders:
	@mkdir -p $(sort $(dir $(OBJS)))

# The archive for PGXN, of the last commit.
release = hotcache-$(shell sed -n 's/^  "version": "\(.*\)",/\1/p' $(top)META.json)

.PHONY: dist
dist:
	git -C $(top) archive --prefix=$(release)/ --output='$(CURDIR)/$(release).zip' HEAD
