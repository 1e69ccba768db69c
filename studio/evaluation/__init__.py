"""Metrics, error analysis, studies and reports."""
