"""Long tables of visits, results and codes, as one row for each patient and date."""
