"""A file for each suite. Its TABLES maps names in the manual to functions that give their text."""
