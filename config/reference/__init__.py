"""What the OpenAPI description says beyond the views' own types: refusals, examples and events."""
