"""`make same-decisions`: plays seeded histories to this checkout's engine and to another's, and compares them."""
