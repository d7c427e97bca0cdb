"""The `visa` recipe: descriptions and open answers, scored as text."""
