"""From an OpenAPI description to a first policy.

A **service** has **endpoints**, each an operation with the shape of its answer. An **inverse** is how a write is taken
back: an *edit* by writing the old values, and a *creation* by deleting what it made. Where the description leaves a
**doubt**, there is none. The **draft** is the policy's text, with an **entry** under `tools` for each inverse.
"""
