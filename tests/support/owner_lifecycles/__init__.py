"""JobSets and LeaderWorkerSets beyond their first start.

`make integration` runs these scenarios under the real controllers, and `make test` a slice under the stand-ins. Each of
the two subclasses the scenarios and gives them three fixtures:

- `bench`: a `Bench`, whose sandbox has the controllers;
- `short`: whether the gang's new pods first find too little room;
- `exit_code`: how a deleted pod's containers exit.
"""
