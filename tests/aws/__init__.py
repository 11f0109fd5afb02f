"""AWS on loopback, for tests: moto, a stand-in for Athena's API, and Trino. Start at `local.local_aws`."""
