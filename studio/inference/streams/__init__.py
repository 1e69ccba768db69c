"""Running tracking pipelines on files, network streams and cameras, and the process that hosts them."""
