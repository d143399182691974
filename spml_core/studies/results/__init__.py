"""What does each bias cost each loss? A `table` of stored runs, what it says, and its export."""
