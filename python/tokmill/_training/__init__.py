"""Training a vocabulary: count the pieces, then learn merges from the counts."""
