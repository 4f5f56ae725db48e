name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      # The fault tests kill servers, whose orphans need an init to reap them.
      options: --init --shm-size=1g
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade test takes earlier versions from the history
      - name: Let git read the checkout, which the runner's user owns
        run: git config --global --add safe.directory '*'
      - run: rustup component add clippy rustfmt
      - name: Install micromamba, which provides PostgreSQL 18 and actionlint
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install a Node.js that is new enough for the test of Prisma
        uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: .ci/run
