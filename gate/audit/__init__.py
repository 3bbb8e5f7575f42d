"""How the gate would have judged past commits."""
