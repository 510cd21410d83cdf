"""The read-only web page of `py-scheduler ui`. The server renders it, and a small script keeps it current."""
