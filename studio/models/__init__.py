"""Networks, their weights, and the runs that produce them."""
