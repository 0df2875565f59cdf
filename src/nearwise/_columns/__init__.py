"""From a raw table's columns to a matrix of finite numbers."""
