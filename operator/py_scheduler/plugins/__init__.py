"""Filter and score plugins, one a file, named as in kube-scheduler."""
