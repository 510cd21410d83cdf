"""The pure scheduling core: records and a time go in, decisions come out."""
