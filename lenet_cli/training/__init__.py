"""Runs: settings, schedules, the trainer and evaluation."""
