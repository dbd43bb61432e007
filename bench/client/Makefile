# Builds the load generator in the current folder: make -f /path/to/Makefile

here := $(dir $(firstword $(MAKEFILE_LIST)))
PG_CONFIG ?= pg_config
libdir := $(shell $(PG_CONFIG) --libdir)

client: $(wildcard $(here)*.[ch])
	$(CC) -O2 -Wall -Wextra -I$(shell $(PG_CONFIG) --includedir) -o $@ $(filter %.c,$^) \
		-L$(libdir) -Wl,-rpath,$(libdir) -lpq
