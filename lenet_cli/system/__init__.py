"""What every part needs from the operating system."""
