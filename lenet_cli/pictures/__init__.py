"""Decoding and resizing pictures, and finding a digit's ink."""
