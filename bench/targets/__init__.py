"""The service's speed targets, and the baselines that wire.py measures beside them."""
