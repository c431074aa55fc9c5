"""The MQI library, called through its own headers."""
