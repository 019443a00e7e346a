"""One HTML file that runs the integer program, and shows it at work."""
