"""Rules, messages, files and other helpers that know nothing of estimators."""
