"""`fix`: repairs that keep the numbers, folding, and a dynamic batch."""
