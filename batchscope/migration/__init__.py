"""Brings the jobs of a store from before the ledger into it. The old documents stay as they are."""
