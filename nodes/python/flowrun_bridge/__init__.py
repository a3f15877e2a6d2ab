"""Makes users' Python modules and functions keep the promises of flowrun's models and nodes."""
