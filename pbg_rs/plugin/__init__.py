"""Where we enter PBG. Importing this installs the plugin."""

from pbg_rs.plugin.install import install

install()
