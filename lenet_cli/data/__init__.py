"""Finding, reading and splitting labelled images. Start at `loading.py`, which runs the first three steps.

1. `discovery/` turns the data flags (`sources.py`) into a `Layout` (`samples.py`) of files and their splits.
2. `formats/` reads each file. Its `__init__.py` says how to add a file format.
3. `reading.py` checks and converts what was read, and gives a `Dataset` (`dataset.py`) for each split.
4. `network_classes.py` numbers the classes as the network does.
5. `splits/` decides which images are held out for validation and testing.
"""
