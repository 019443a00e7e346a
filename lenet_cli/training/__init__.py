"""A training run: its set-up, the two solvers, sampling, schedules and checkpointing."""
