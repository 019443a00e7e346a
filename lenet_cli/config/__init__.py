"""The table of flags, the presets, and how they become the configuration of a run."""
