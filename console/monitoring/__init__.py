"""Whether money is moving on time, for Home, the health checks and Prometheus."""
