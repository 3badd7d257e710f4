"""What takes the place of a part that is not being measured, or is not at hand."""
