"""Deciding which images are for training, validation and testing.

If the data has a test set, or else a validation set, that is the test set. Copies of training images are left
out of it, unless it is a published set. If the data has neither:

- A run that fits only the last layer, by ridge regression, is usually cross-validated, and holds nothing out.
  That is what photos get by default (`config/recipes.py`). A later run splits the old and the new images
  together. It turns to gradient descent if some old images have gone (`config/adaptation.py`).
- Any other run holds out 20% of up to 1,000 images, 200 images of 1,000 to 2,000, and 10% above that. They
  are taken evenly from the classes, in whole groups, and do not depend on the seed. In a later run, the old
  images keep their roles, and the new ones are split by the same rule.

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
