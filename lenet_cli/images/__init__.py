"""Decoding pictures, and preprocessing them into a network's input."""
