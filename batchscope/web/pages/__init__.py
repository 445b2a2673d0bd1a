"""The pages: HTML made on the server, whose only script draws the charts."""
