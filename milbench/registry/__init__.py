"""Finds aggregators by name, checks their settings and fingerprints their code."""

from milbench.registry.lookup import Registry, create
from milbench.registry.settings import build, default_settings, resolve_settings

__all__ = ["Registry", "build", "create", "default_settings", "resolve_settings"]
