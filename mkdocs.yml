site_name: itrshift
site_description: Treatment rules learned in one population, for another.
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            members_order: source
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guide-statistician.md
      - guide-methodologist.md
      - guide-data-scientist.md
      - which-method.md
  - Using it:
      - command-line.md
      - files.md
      - rules.md
      - report.md
      - target-summary.md
      - survival.md
      - average-effects.md
      - simulations.md
  - Methods:
      - evaluation.md
      - default.md
      - rule-search.md
      - forest.md
      - published-methods.md
      - dragonnet.md
  - Measurements:
      - coverage.md
      - decisions-measured.md
      - performance.md
  - reference.md
  - architecture.md
