"""Readers of the file formats that hold images and labels.

To add a format:

1. Write a module in this package with a function that takes a `File` and a `Request`, and returns `Stored`.
   End the module with `READER = Reader(that_function)`. `cifar.py` is a short example to copy,
   but leave out its `class_lists` and `is_benchmark_format`.
   Open the file with `files.open_data`, which handles gzip and files inside archives. Read binary values
   with `limits.read_values`, which refuses a truncated or oversized file.
2. Add a row to `FORMATS` in `registry.py`, above the row "foreign". The row says how to recognise the format,
   which module reads it, and what its files are called.
   Put the function that recognises the format in `registry.py`, so that your module is imported late.

Every command then reads the format. A reader returns the values as the file stores them: `data/reading.py`
checks them, reorders the axes, scales the pixels and numbers the classes. Add a test to
`tests/data/test_formats.py`.

The modules:

- The interface: `registry` (the table of formats), `reader` (`Reader` and `Request`) and `stored` (`Stored`).
- One reader each: `cifar`, `idx`, `npy`, `npz`, `parquet` and `tables` (CSV and the like).
- Shared by the readers of tables: `rows`, `columns` and `pixel_columns`.
- Not in the form of a `Reader`: `pictures` (one image in each file), `archives` (zip and tar), `class_lists`
  (the names of classes), `emnist` (corrections to that set) and `foreign` (formats that we refuse by name).
  A new kind of picture, such as one that Pillow cannot open, belongs in `images/decoding.py`.
"""
