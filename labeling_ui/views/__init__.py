"""The blueprints, and the request handling that they share."""
