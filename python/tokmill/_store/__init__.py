"""Code that reads token stores and other tools' token files. docs/formats.md has the layouts."""
