"""Where approvers decide, in a browser or through JSON.

A request becomes an `Approver` (sign_in.py), who gets an `ApproverService` (service.py): the plans that they may see,
and what they can do with them. Its `standing` (standing.py) does the same for grants, budgets and freezes. The pages
and the API are two thin layers over that service.
"""
