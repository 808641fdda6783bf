"""Finds the external tools, and installs those that are missing."""

from hwgen.toolchain.tools import find_tool, simulation_environment, tool_environment

__all__ = ["find_tool", "simulation_environment", "tool_environment"]
