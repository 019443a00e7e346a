"""A training run. These files are the ones to read first:

run.py               the whole run: set up, fit, test and save
setup.py             from the flags to a `Plan`: the data, the configuration and the first weights
gradient_descent.py  the training loop
schedule.py          the learning rate of each step, and the number of steps
ridge.py             the other solver, which fits only the last layer and takes no steps
"""
