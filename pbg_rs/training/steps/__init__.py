"""The two ways to train a batch: in compiled code, and by autograd."""
