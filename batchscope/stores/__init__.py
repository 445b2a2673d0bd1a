"""The two engines of the Store interface in `schemas/documents.py`."""
