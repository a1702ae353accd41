"""The config: its keys, how it is parsed, its defaults and its checks."""

# This installs the plugin, which needs the modules here, and so must come before any of them.
import torchbiggraph  # noqa: F401
