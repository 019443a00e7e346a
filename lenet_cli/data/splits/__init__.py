"""Deciding which images are for training, validation and testing.

If the data has a test set, that is used, without any copies of training images. Otherwise:

- A run that fits only the last layer, by ridge regression, is usually cross-validated, and holds nothing out.
  That is what photos get by default (`config/recipes.py`).
- Any other run holds out a fifth of up to 1,000 images, 200 of up to 2,000, and a tenth of more. They are
  taken evenly from the classes, in whole groups, and do not depend on the seed. Images that are added
  later are split among themselves by the same rule.

An image's *role* is the set that it is in. A network stores its images' roles in a `SplitManifest`, so that
an image which it has trained on never becomes a test image. A *group* is images that are not independent,
such as the frames of one video, and so must share a role.

To see which images are held out, read these files in order:

1. `for_training.py` decides which sets a run needs, and `for_testing.py` does so for an evaluation.
2. `holdout.py` chooses the images, from labels, groups and known roles alone.
3. `known_roles.py` looks up the roles that the starting network has on record.
4. `groups.py` takes the groups from `--group_by`, or else `finding_groups.py` finds them.

`recording.py` then writes the new manifest. Most of the other files recognise copies and related images.
"""
