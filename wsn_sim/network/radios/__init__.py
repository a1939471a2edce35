"""The radios. `base.Radio` is what each provides, and `registry.RADIOS` lists them."""
