"""Who gains from a treatment: from the study, by scores and a metric, to held-out evidence."""
