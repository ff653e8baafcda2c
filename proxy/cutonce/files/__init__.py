"""This machine's files: paths, the state folder and git. A hook's command imports this package, so keep it empty."""
