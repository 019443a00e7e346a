"""What every package needs from the operating system."""
