"""Which torch datasets C++ can gather, and how."""
