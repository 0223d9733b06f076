"""The schedule and the sensor."""
