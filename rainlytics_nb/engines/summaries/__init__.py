"""The engine over the summaries and calendar reports that a Rainlytics deployment has stored."""
