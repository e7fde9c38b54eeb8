site_name: batchloom
site_dir: build/site
use_directory_urls: false # so that the pages open as files, with no server

theme:
  name: material
  font: false # which would be fetched from the web
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Switch to dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Switch to light }
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

hooks: [tools/docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            extensions: [tools/docs/docstrings.py]
            filters: ["!^_", "^__(len|iter|next|getitem|batchloom_columns)__$"]
            inherited_members: true
            line_length: 80
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - tutorial.md
  - Jobs:
      - guide/tables.md
      - guide/time-series.md
      - guide/fine-tuning.md
      - guide/pretraining.md
      - guide/speech.md
      - guide/images.md
      - guide/augmentations.md
      - guide/graphs.md
      - guide/python-samples.md
  - Topics:
      - guide/concepts.md
      - guide/files.md
      - guide/sequences.md
      - guide/loader.md
      - guide/distributed.md
      - guide/shards.md
      - guide/large-data.md
      - guide/remote.md
      - guide/bottlenecks.md
  - Existing programs:
      - migration/torch.md
      - migration/workers.md
      - migration/datasets.md
      - migration/torchvision.md
      - migration/hugging-face.md
      - migration/deepks.md
      - migration/legacy.md
  - Reference:
      - reference/loader.md
      - reference/columns.md
      - reference/augment.md
      - reference/plans.md
      - reference/io.md
      - reference/frameworks.md
      - reference/compat.md
      - reference/commands.md
      - reference/data-types.md
      - reference/limits.md
      - reference/versions.md
      - reference/formats.md
  - Project:
      - performance.md
      - results.md
      - changelog.md
      - architecture.md
      - contributing.md
