"""What is computed, in plain array code: layers, losses, initialisers and optimizers."""
