"""Circuits and cost models that several cores share."""
