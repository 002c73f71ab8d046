"""Resolves the names that callers give for a tokenizer or a split pattern."""
