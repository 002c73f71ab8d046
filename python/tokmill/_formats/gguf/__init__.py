"""The tokenizer in the header of a GGUF file, read as llama.cpp reads it."""
