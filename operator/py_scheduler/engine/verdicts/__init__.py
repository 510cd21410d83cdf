"""Why a root waits: as data, and in words."""
