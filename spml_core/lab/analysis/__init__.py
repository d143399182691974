"""What stored runs show: tables, intervals, classes and exports."""
