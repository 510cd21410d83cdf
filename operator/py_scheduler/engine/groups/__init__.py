"""Which pods are in which groups, and the trees that those form."""
