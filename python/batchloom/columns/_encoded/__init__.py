"""Files that a column decodes for each batch, wherever their bytes lie."""
