"""The networks behind ``Dragonnet``. Importing a module here loads torch."""
