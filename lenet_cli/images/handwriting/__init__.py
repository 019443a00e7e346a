"""Finding the ink, the digits and the rows in a photo of handwriting."""
