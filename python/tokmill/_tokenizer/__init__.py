"""A tokenizer's definition, and its compiled form."""
