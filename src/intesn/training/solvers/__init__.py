"""Numerical methods on arrays: regression, quantisation, selection and calibration."""
