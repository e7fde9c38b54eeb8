"""A `Source` for each format and kind of folder."""
