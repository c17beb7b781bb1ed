"""Studies of optimizers under adversarial training.

`settings` describes a run, `plan` a grid of them, and `training` carries one out. `sweep` hands them to `workers`
and keeps the results in a `store`. `summary`, `charts` and `report` turn those into a page.
"""
