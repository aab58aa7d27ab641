site_name: tseetc
site_description: Restless bandits with hidden states, from a log with gaps to a posterior to a decision
strict: true
exclude_docs: "*.py"
hooks: [docs/hooks.py]
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, returns_multiple_items: false}
            heading_level: 2
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  links: {anchors: warn}
  nav: {omitted_files: warn}
nav:
  - index.md
  - Tutorials: [tutorial-statistician.md, tutorial-researcher.md, tutorial-engineer.md, tutorial-outreach.md]
  - Posteriors: [model.md, pooling.md, backends.md, exact.md, validation.md]
  - Decisions: [planning.md, agents.md, outreach.md, sessions.md, baselines.md, slides.md]
  - Results: [experiments.md, approximation.md, benchmarks.md]
  - Reference: [reference.md, api.md, formats.md, architecture.md, changelog.md]
