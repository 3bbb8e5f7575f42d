"""Runs trials under pytest."""
