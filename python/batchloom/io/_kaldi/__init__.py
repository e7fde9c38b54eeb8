"""Kaldi's tables."""
