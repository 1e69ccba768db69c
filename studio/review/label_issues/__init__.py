"""Label issue detection: ranking images by the probability that their labels are wrong."""
