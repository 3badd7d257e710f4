"""What the user is told: the results of commands, errors, and the words and units in them."""
