"""Sphinx's settings for the API reference. ../api.md has the command."""

project = "intesn"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
# The Args say more than the annotations, some of which fill a screen once they are expanded.
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
html_theme = "nature"
html_show_copyright = html_show_sourcelink = False
strip_signature_backslash = True  # Or the attribute network_ loses its underscore.
