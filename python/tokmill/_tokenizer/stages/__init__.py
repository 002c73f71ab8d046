"""The normalizers and pre-tokenizers that a definition can hold, one to a file."""
