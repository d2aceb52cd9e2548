# The hooks run the tools of the `dev` extra, so their versions are those that CI uses.
# With that environment active: pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: lint-imports
        name: import layers
        entry: lint-imports
        language: system
        files: ^src/
        pass_filenames: false
