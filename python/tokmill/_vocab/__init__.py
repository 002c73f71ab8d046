"""Vocabularies: bundled data, split patterns, and the formats that encodings are kept in."""
