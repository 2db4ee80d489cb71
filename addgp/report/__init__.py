"""A posterior in words: the summary, and the HTML report."""
