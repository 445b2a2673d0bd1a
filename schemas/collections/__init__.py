"""The kinds of document in the stores, and their searchable fields."""
