"""Finding a placement for a goal, or showing how far short it falls."""
