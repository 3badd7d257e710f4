"""A module for each part of the product. A row takes the `Bench`, and yields its lines of the table."""
