"""The report: a subject, summarised in sections, drawn as one page that works offline."""
