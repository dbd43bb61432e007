name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Debian 12 fixes the versions of the formatters and of the clients.
  lint:
    runs-on: ubuntu-latest
    container: debian:bookworm
    timeout-minutes: 20
    steps:
      - run: apt-get update && apt-get install -y git
      - uses: actions/checkout@v4
      - run: scripts/lint

  test:
    strategy:
      fail-fast: false
      matrix:
        postgresql: [15, 16, 17, 18]
    runs-on: ubuntu-latest
    container:
      image: debian:bookworm
      options: --init --shm-size=1g
    timeout-minutes: 40
    env:
      DEBIAN_FRONTEND: noninteractive
      MAJOR: ${{ matrix.postgresql }}
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgresql }}/bin/pg_config
    steps:
      - name: Install PostgreSQL from its own apt repository
        run: |
          apt-get update
          apt-get install -y ca-certificates git gnupg postgresql-common
          /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -i -v "$MAJOR"
      - uses: actions/checkout@v4
      - run: scripts/test

  docker:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag hotcache .
      - name: Run the README's example
        shell: bash
        run: |
          docker run --detach --name hotcache --env POSTGRES_PASSWORD=secret hotcache
          # The server that sets up the data directory has no TCP port.
          timeout 60 sh -c 'until docker exec hotcache pg_isready -h localhost; do sleep 1; done'
          awk '/^```/ { if (inside) exit; inside = /sql/; next } inside' README.md |
            docker exec --interactive hotcache psql -U postgres -v ON_ERROR_STOP=1 | grep Looms
