"""The chart and status data of the dashboard."""
