"""Invoices for a small shop. Every amount is in whole cents."""
