"""Removing duplicates and evaluation items from stores, and shuffling them."""
