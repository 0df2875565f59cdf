"""Reading and writing tables, model files and exports."""
