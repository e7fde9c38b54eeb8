# Builds the manual strictly, so that a broken link or docstring fails.
name: Docs

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  site:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make docs
      - uses: actions/upload-artifact@v6
        with:
          name: site
          path: build/site
          if-no-files-found: error
