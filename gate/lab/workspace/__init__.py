"""The copies of the working tree in which trials run."""
