"""What Volcano, KAI and Kueue call a gang. We read their objects, and never write them."""
