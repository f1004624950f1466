"""``python -m skmipl`` is the ``skmipl`` command."""

from skmipl._command import main

if __name__ == "__main__":
    raise SystemExit(main())
