# The official postgres image, with hotcache installed and preloaded.

ARG PG_MAJOR=18

FROM postgres:${PG_MAJOR}-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends "postgresql-server-dev-$PG_MAJOR" \
        gcc libc6-dev make libcurl4-openssl-dev libhiredis-dev libicu-dev libkrb5-dev libssl-dev
WORKDIR /hotcache
COPY Makefile hotcache.c hotcache.control hotcache--*.sql ./
COPY src src
RUN make -j"$(nproc)" && make install DESTDIR=/staged

FROM postgres:${PG_MAJOR}-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcurl4 libhiredis0.14 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged/ /

# initdb copies this file, so the setting survives a command line of the user's own.
RUN echo "shared_preload_libraries = 'hotcache'" >>/usr/share/postgresql/postgresql.conf.sample
