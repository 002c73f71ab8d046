"""Token stores: writing, reading, and other tools' formats. docs/formats.md has the layouts."""
