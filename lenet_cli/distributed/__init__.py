"""Data-parallel runs over MPI: finding the launcher, and what the ranks send each other."""
