"""The Flask app: the rater's page, the dashboard and the study pages."""
