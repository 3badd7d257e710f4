"""What a user gives and is told: a build's options, results, errors, and the words and units in them."""
