"""What is where in a folder or an archive, worked out from names and first rows, without any pixels."""
