"""The metric queries of Alibaba CloudMonitor (API version 2019-01-01), for Batch Compute's namespace."""
