"""Train small convnets fast."""

__version__ = "0.1.0"
