"""The jobs, the schedule and the sensor."""
