"""Runs a function's code so that it can reach nothing real.

Inside there are only immutable built-in values, containers that the code itself made, and
stand-ins. Behind each stand-in is a `Value`, which says what may be done with it.
"""
