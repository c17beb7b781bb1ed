site_name: minigrad
use_directory_urls: false # so that the site also opens from a folder
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            filters: ["!^_"]
            members_order: source
            show_root_heading: true
            show_if_no_docstring: true
            show_source: false
            merge_init_into_class: true
            separate_signature: true
nav:
  - Getting started: index.md
  - Course:
      - Lessons: examples/README.md
      - map.md
  - Your own work: [own-models.md, data.md, files.md, gpu.md]
  - Attacking: [attacks.md, evaluating.md, certificates.md]
  - Defending: [training.md, defenses.md, optimizers.md, sweeps.md, study.md]
  - Mathematics: [theory.md, claims.md, errata.md]
  - Inside: [architecture.md, engine.md, extending.md, benchmarks.md]
  - API: [api/index.md, api/minigrad.md, api/optim.md, api/attacks.md, api/defenses.md, api/theory.md]
