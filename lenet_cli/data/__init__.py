"""Images and labels, from the files that people have."""
