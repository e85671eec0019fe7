"""Any saved graph as a policy: what it does when it isn't training or exploring."""
