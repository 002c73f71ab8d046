"""What every layer needs: errors, argument checks, files, frozen values and pickling."""
