"""The tests and marks in a file, for each language that the gate reads."""
