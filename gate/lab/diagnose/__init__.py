"""The search for the cause of a flake."""
