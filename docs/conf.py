"""Sphinx's settings. The site's root is the repository's, so that one relative link serves both."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

project = "propreg"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["index.rst", "README.md", "CHANGELOG.md", "data/*.md", "docs/*", "vignettes/*.md"]
exclude_patterns = [".*", "build"]

myst_heading_anchors = 4
# Dashes and quotes in options and formulas must stay as they are typed.
smartquotes = False
# A block with no language is a program's output.
highlight_language = "text"

# The docstrings put code between single backticks.
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
# So that the `docs` extra is enough.
autodoc_mock_imports = ["arviz", "bambi", "pymc", "pytensor"]
# Parameters that share a description stay together.
napoleon_use_param = False
# A docstring's "Returns" is a sentence, not a type.
napoleon_custom_sections = ["Returns"]

html_theme = "furo"
html_title = "propreg"
html_show_copyright = False
html_copy_source = False
