"""The causes of flakes."""
