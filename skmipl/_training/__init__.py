"""The one training loop: skorch, fed with packed batches."""
