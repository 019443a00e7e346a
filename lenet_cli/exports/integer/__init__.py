"""A network as a whole program in integers: its plan, its rounding, its reference in NumPy, and its C."""
