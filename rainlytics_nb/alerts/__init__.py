"""Live traffic and alerts: measurement, history and mail. The rules are parsed in `config.alerts`."""
