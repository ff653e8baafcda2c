"""Gives a real model tasks, directly and through the proxy, and judges it by the backend's state.

A *service* is a small backend, a *task* is a request with the state that it should leave, an *arm* is one way of
reaching the service, and an *episode* is one conversation about one task in one arm.
"""
