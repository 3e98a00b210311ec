"""Places that run jobs: this machine's cores, or a Dask cluster."""
