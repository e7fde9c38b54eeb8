"""Rows that the user's Python makes.

column   `Map`, and its arguments
rows     a table's Map: makes a row, and names it if that fails
collate  one value from each row, as an array or a list
"""
