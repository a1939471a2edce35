"""The pages of one run, for each kind of hidden process."""
