"""Using a trained network: scoring images, evaluating, and the self-test."""
