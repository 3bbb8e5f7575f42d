"""The test runners that the lab can drive."""
