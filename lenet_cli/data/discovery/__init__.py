"""Finding the files of each split and their labels, from names and first rows, without decoding any pixels.

A *picture* is a file of one image. A *bundle* is a file of many, such as an IDX file or an array. A *list* is
a table that names pictures. A *part* (`SplitFiles`) is the samples of one split, and a *layout* has a part
for each split.

To see why a folder became a class, read these files in order:

1. `grammar.py` reads a picture's path as wrapper folders, a split, a class and subfolders.
2. `split_folders.py` decides whether a folder such as `train/` is a split or a class.
3. `pictures.py` decides whether the labels come from those folders, from `--label_pattern` or from lists.
4. `ambiguity.py` refuses folders that could also be read in another way.

The calls run from `layout.find_layout` through `finder.py`, which follows the data flags, to `survey.py`,
which gathers the candidates in one folder from `pictures.py` and `bundles.py`.
"""
