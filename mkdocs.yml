site_name: evalbench
site_description: A Jupyter-first workbench for evaluating LLM prompts and agents
exclude_docs: "*.py"
watch: [evalbench]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
extra_css: [style.css]

theme:
  name: material
  font: false # It would load from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true, default_lang: python }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            members: false # Most classes are used like functions. The others name their members.
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start here: index.md
  - recipes.md
  - Run:
      - data.md
      - generating.md
      - running.md
      - models.md
      - local-models.md
      - media.md
  - Score:
      - scorers.md
      - metrics.md
      - judges.md
      - labelling.md
      - people.md
      - reviewing.md
  - Understand:
      - comparing.md
      - variants.md
      - cheapest.md
      - viewing.md
      - diagnosis.md
  - Improve:
      - improving.md
      - playground.md
  - Test agents:
      - agents.md
      - traces.md
      - suites.md
  - Make it a routine:
      - ci.md
      - trends.md
      - spending.md
      - saving.md
      - langsmith.md
  - Rules and methods:
      - reference/files.md
      - reference/runs.md
      - reference/models.md
      - reference/answers.md
      - reference/statistics.md
      - reference/labels.md
      - reference/diagnosis.md
      - reference/search.md
      - reference/frameworks.md
      - reference/storage.md
  - API reference:
      - reference/index.md
      - reference/results.md
      - reference/scorers.md
      - reference/metrics.md
      - reference/agents.md
      - reference/errors.md
  - More:
      - glossary.md
      - importing.md
      - migrating.md
      - performance.md
      - architecture.md
