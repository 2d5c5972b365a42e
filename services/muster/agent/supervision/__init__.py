"""The parent of one job. It outlives the agent, keeps the job's output, stops it when told, and records its end.

There is one for each job, so this package imports only a little of the standard library, and nothing else of Muster.
"""
