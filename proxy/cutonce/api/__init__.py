"""`cutonce.connect`: a proxy as a Python program sees it, whether it runs in that program or elsewhere."""
