"""Tables in text: `layout` reads the first lines, pyarrow the rest, and `cells` casts exactly."""
