"""What Run memory needs so that a retried flow ends with the same contents as one that never failed."""
