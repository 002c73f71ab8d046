"""Readers and writers between tokenizer files and Definitions. Nothing here imports Encoding."""
