"""What a trial holds still, such as a seed or the clock. Tests' processes import this, so it stays light."""
