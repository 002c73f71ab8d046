"""What every layer needs: errors, argument checks, files, records and pickling."""
