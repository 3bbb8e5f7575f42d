"""Finds and proves the stable test that stands in for a quarantined one."""
