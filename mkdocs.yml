site_name: Pullback
site_description: Automatic differentiation and deep learning for NumPy, compiled to native code.
theme:
  name: readthedocs
  navigation_depth: 2

# A page that is missing from `nav`, or a link that leads nowhere, fails a strict build.
validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences # code blocks inside lists

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [scripts/reference_extension.py]
            filters: ["!^_"]
            show_root_heading: true
            show_root_members_full_path: false
            show_source: false
            show_if_no_docstring: true
            docstring_options:
              warn_missing_types: false
