"""Who responds to a treatment: filter, patient-level estimates, subgroups, effects."""
