"""How fast the posterior contracts, beside the rates of Yang and Tokdar (2015)."""
