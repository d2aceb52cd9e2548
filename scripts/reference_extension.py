"""Teaches the manual's generated reference two of this project's habits."""

import re

import griffe


class Habits(griffe.Extension):
    def on_instance(self, *, obj, **kwargs):
        """Griffe shows a doctest as code only under the plural heading."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)

    def on_package(self, *, pkg, **kwargs):
        """Names that load on first use are public too. Submodules have pages of their own."""
        for name, member in pkg.members.items():
            if member.is_alias and not member.runtime and not name.startswith("_"):
                member.public = True
