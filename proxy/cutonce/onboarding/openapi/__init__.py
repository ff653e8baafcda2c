"""From an OpenAPI description to a first policy.

A **service** has **endpoints**, each an operation with the shape of its answer. An **inverse** is how a write is taken
back: an edit by writing the old values, and a creation by deleting what it made. The **draft** is the policy's text.
"""
