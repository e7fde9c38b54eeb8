"""What plans and columns tell each other, since neither imports the other."""
