"""From a kernel's Python source to machine code. `language.py` says what a kernel may contain."""
