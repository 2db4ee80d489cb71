site_name: addgp
nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Model: model.md
  - Sampler: sampler.md
  - Real tables: real-tables.md
  - Outcomes: outcomes.md
  - Interpretation: interpretation.md
  - Exposure mixtures: mixtures.md
  - Emulation: emulation.md
  - Command line: command-line.md
  - Integrations: integrations.md
  - Extending: extending.md
  - Scale: scale.md
  - Contraction rates: contraction.md
  - Compound model: compound.md
  - Benchmarks: benchmarks.md
  - API: api.md
  - Architecture: architecture.md
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            inherited_members: true
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
