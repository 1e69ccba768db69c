"""Analyses that combine several evaluations."""
