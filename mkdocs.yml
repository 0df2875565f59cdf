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
  - Guides:
      - Tables: tables.md
      - Predicting: predicting.md
      - Working with cases: cases.md
      - Times to an event: survival.md
      - When a score can be trusted: trust.md
      - Expert pairs: expert-pairs.md
      - Matching records: matching.md
      - Images: images.md
      - Judging pairs on a page: judge.md
      - Embeddings: embeddings.md
      - Chemical shifts: shifts.md
      - Treatment benefit: benefit.md
      - Large tables and clusters of machines: scale.md
      - Reports and comparisons: report.md
  - Learners:
      - Choosing a learner: learners.md
      - Ensembles and kernels: ensemble.md
      - Moving from metric-learn: metric-learn.md
  - Reference:
      - The command: command.md
      - The library: reference.md
      - Limits: limits.md
      - The model file: model-file.md
      - Architecture: architecture.md
  - Benchmarks:
      - Method: benchmarks/index.md
      - Accuracy: benchmarks/accuracy.md
      - Cases and survival: benchmarks/cases.md
      - Scores and intervals: benchmarks/trust.md
      - Scale: benchmarks/scale.md
      - Xing, NCA and the ensemble: benchmarks/core-learners.md
      - The classic learners: benchmarks/classic-learners.md
      - Expert pairs: benchmarks/expert-pairs.md
      - Matching and judging: benchmarks/matching.md
      - Images: benchmarks/images.md
      - Search: benchmarks/search.md
      - Serving: benchmarks/serving.md
      - Chemical shifts: benchmarks/shifts.md
      - Treatment benefit: benchmarks/benefit.md
      - The paper's experiments: benchmarks/paper.md
      - The report: benchmarks/report.md
