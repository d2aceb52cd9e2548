site_name: Pullback
site_description: Automatic differentiation and deep learning for NumPy, compiled to native code.
theme:
  name: readthedocs
  navigation_depth: 2

nav:
  - Home: index.md
  - Learn:
      - Tutorial: tutorial.md
      - How autodiff works: how-autodiff-works.md
      - Coming from PyTorch: from-pytorch.md
      - Coming from JAX or autograd: from-jax.md
  - Use:
      - NumPy code: numpy.md
      - SciPy's functions: scipy.md
      - Code that you do not edit: adapting.md
      - Sparse matrices: sparse.md
      - Differential equations and integrals: integrate.md
      - Roots and minima: optimize.md
      - Transforms: transforms.md
      - Your own derivative rules: custom-rules.md
      - Compiling: compiling.md
      - Getting speed: speed.md
      - Neural networks: networks.md
      - Training: training.md
      - Checkpoints: checkpoints.md
      - Exporting to ONNX: onnx.md
      - Static graphs: static-graphs.md
      - Seeing inside: inspecting.md
      - Several processes: distributed.md
      - The command line: command-line.md
      - Supported functions: supported.md
  - Inside:
      - Architecture: architecture.md
      - Performance: performance.md
      - Accuracy: accuracy.md
      - Reliability: reliability.md
      - Development: development.md
  - Reference:
      - reference/pullback.md
      - reference/nn.md
      - reference/training.md
      - reference/graph.md
      - reference/science.md
      - reference/solvers.md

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
