"""Which range is judged, its changed paths, and files at a revision."""
