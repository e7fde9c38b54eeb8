"""Expressions for a sample's arrays, as functions of the index."""
