"""Scoring a trained network: its answers, metrics, calibration and outlier detection."""
