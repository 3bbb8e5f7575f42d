"""Which of the project's code a test executes."""
