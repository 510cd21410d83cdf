"""Members that a gang needs and that have no pod now. `engine/keeper.py` holds room for them."""
