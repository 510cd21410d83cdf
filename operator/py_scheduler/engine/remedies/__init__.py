"""What can be done for a root that got no bind. `remedy` is the contract, and `order` lists them."""
