"""Stand-ins for the JobSet and LeaderWorkerSet controllers, on top of the real Job and StatefulSet controllers.

The scenarios in `owner_lifecycles` pass under these and under the real ones, which keeps the two alike.
"""
