"""The table of flags, the presets, and how they become the configuration of a run.

Start with `resolve.py`, which decides the value of every setting.
"""
