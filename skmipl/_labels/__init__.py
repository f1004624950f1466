"""Reading labels, votes and groups, and the model of how labels arise."""
