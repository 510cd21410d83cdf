"""Making room for a root: by preemption, or by reservation."""
