# Built by Zensical, which reads MkDocs's format.
site_name: nearwise
site_description: Learns what similar means, then predicts, finds similar cases and clusters with it.
strict: true
use_directory_urls: false # so that site/index.html opens from the disk

validation:
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - The first ten minutes: index.md
  - Your data:
      - Tables: tables.md
      - Images: images.md
      - Large tables and clusters of machines: scale.md
  - Answers and their evidence:
      - Predicting: predicting.md
      - Working with cases: cases.md
      - Times to an event: survival.md
      - Treatment benefit: benefit.md
      - Trusting a score: trust.md
      - A clinical study: study.md
      - Exploring on a page: explore.md
      - Reports and comparisons: report.md
  - Other uses:
      - Matching records: matching.md
      - An expert's pairs: expert-pairs.md
      - Choosing a learner: learners.md
      - Embeddings and export: embeddings.md
      - Chemical shifts: shifts.md
  - Reference:
      - The command: command.md
      - The library: reference.md
      - Limits: limits.md
      - The model file: model-file.md
      - Architecture: architecture.md
  - Benchmarks:
      - Method: benchmarks/index.md
      - The predictors: benchmarks/predictors.md
      - The learners: benchmarks/learners.md
