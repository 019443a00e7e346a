"""A file for each format. `reading` picks among them."""
