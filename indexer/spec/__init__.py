"""What all layers must know of a model without loading its code: its name, and the picture that it takes."""
