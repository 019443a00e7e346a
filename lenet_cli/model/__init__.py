"""What is computed, in plain array code: layers, losses, initialisers and optimizers.

To add a layer, follow the steps at the top of `layers/__init__.py`.
"""
