# The hooks run the tools that requirements/dev.txt pins, so they always agree with CI.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff and clang-format
        entry: make --silent format
        language: system
        types_or: [python, pyi, c, c++, markdown]
        pass_filenames: false
      - id: lint
        name: ruff and mypy
        entry: make --silent lint-python
        language: system
        types_or: [python, pyi]
        pass_filenames: false
