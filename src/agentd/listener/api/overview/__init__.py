"""The view behind the clients' Overview. `page` puts it together."""
