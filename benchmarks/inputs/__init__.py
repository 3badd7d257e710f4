"""What is measured on: photos, captions, empty files and models."""
