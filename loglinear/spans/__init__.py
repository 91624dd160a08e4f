"""From running text with character offsets to a chain of tagged tokens, and back."""
