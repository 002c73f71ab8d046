site_name: tokmill
site_dir: build/site
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  /*.py
  /images/*.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
extra_css: [manual.css]
theme:
  name: material
  font: false
  features: [navigation.sections, toc.integrate, content.code.copy]
markdown_extensions: [pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: [docs/fence_examples.py]
            heading_level: 3
            members_order: source
            inherited_members: true
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Overview: index.md
  - guide.md
  - Replacing a tokenizer: [encoding.md, tiktoken.md, transformers.md, tokenizers.md, models.md, gguf.md]
  - Serving and retrieval: [serving.md, retrieval.md]
  - Making a tokenizer: [training.md, extending.md, patterns.md]
  - Pre-training: [reading.md, stores.md, records.md, curation.md, batches.md, buckets.md, other-tools.md]
  - Post-training: [fine-tuning.md, chat.md, preferences.md, rollouts.md]
  - Reference: [api.md, commands.md, benchmarks.md, formats.md, limits.md, CHANGELOG.md]
  - The inside: [how-it-works.md, architecture.md, contributing.md]
