"""The pytest integration."""

from . import import_hook  # noqa: F401  Must be installed before any other module of the package is imported.
