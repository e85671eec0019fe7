"""Neural policies: networks in a graph scope, behind the `Policy` interface."""
