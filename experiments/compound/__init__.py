"""The risk of the exponentially weighted aggregate, beside the rates of Dalalyan, Ingster and Tsybakov (2013)."""
