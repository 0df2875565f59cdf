"""Trees and networks whose scores say which cases are like a query in their outcome."""
