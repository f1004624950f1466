"""Tables as people save them: their columns, labels and votes."""
