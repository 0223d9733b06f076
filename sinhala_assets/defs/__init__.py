"""The Dagster definitions. The work itself is done in the packages below this one."""
