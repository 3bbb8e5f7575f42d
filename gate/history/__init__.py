"""The gate over past commits."""
