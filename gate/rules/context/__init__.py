"""What a rule may ask about a change."""
