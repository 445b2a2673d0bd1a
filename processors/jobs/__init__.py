"""The job ledger: one record for each run, merged from what the schedulers said and the samples measured."""
