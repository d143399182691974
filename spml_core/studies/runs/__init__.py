"""What does each bias cost each loss?"""
