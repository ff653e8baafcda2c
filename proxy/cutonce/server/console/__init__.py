"""Where approvers decide, in a browser or through JSON.

A request becomes an `Approver` (signing.py), who gets a `Desk` (desk.py): the plans that they may see, and what they
can do with them. The pages and the API are two thin faces on that desk.
"""
